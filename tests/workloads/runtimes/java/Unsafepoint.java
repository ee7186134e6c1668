// java -XX:+UseSerialGC -Xbatch Unsafepoint: a VM that waits for a safepoint, and answers nobody.
// With that collector, compiled counted loops have no poll. The thread "spinner" stays in one.
public class Unsafepoint {
    static volatile boolean isInLongLoop;
    static long sink;

    static long spin(int rounds) {
        long sum = 0;
        isInLongLoop = rounds == Integer.MAX_VALUE;
        for (int i = 0; i < rounds; i++)
            for (int j = 0; j < rounds; j++)
                sum = sum * 31 + (i ^ j);
        return sum;
    }

    static void warmUpAndSpin() {
        for (int i = 0; i < 30_000; i++)
            sink += spin(i % 2 == 0 ? 10 : 11);
        sink += spin(Integer.MAX_VALUE);
    }

    public static void main(String[] args) throws Exception {
        System.out.println("ready " + new java.io.File("/proc/self").getCanonicalFile().getName());
        Workload.start("spinner", Unsafepoint::warmUpAndSpin);
        while (!isInLongLoop)
            Thread.sleep(1);
        while (true) {
            System.gc();
            Thread.sleep(20);
        }
    }
}
