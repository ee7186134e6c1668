// java Unknown LIBRARY: makes its VM claim to be of a version that does not exist.
public class Unknown {
    static native void setVersion(int version);

    public static void main(String[] args) throws Exception {
        System.load(args[0]);
        setVersion(99);
        Workload.ready();
    }
}
