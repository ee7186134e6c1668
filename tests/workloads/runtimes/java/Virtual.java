// java Virtual, on Java 21 or later: two virtual threads that stay mounted.
// "pinned" has been unmounted once, deep in its calls, and now blocks in a read. The other spins.
import java.io.FileDescriptor;
import java.io.FileInputStream;
import java.util.concurrent.CountDownLatch;

public class Virtual {
    static final CountDownLatch begun = new CountDownLatch(2);
    static volatile long sink;

    static void descend(int depth) throws Exception {
        if (depth > 0) {
            descend(depth - 1);
        } else if (depth == 0) {
            Thread.sleep(1);
            begun.countDown();
            new FileInputStream(FileDescriptor.in).read();
        }
    }

    static void pinned() throws Exception {
        for (int i = 0; i < 1000; i++)
            descend(-1);
        descend(5);
    }

    static void spin() {
        begun.countDown();
        while (true)
            sink++;
    }

    static Thread start(Workload.Job job) throws ReflectiveOperationException {
        return (Thread) Thread.class.getMethod("startVirtualThread", Runnable.class)
            .invoke(null, Workload.unchecked(job));
    }

    public static void main(String[] args) throws Exception {
        start(Virtual::pinned).setName("pinned");
        start(Virtual::spin);
        begun.await();
        Workload.ready();
    }
}
