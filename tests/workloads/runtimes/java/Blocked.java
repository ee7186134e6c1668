// java -Xbatch Blocked LIBRARY: threads whose names begin with "blocked", each in another way.
// LIBRARY is built from callback.c. The thread "holder" has every lock that they want.
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.Pipe;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;

public class Blocked {
    static final Object monitor = new Object(), signal = new Object();
    static final ReentrantLock lock = new ReentrantLock();
    static final ReentrantReadWriteLock table = new ReentrantReadWriteLock();
    static final CountDownLatch inNativeCode = new CountDownLatch(1);

    static class Step {
        int inner(int seconds) {
            LockSupport.parkNanos(seconds * 1_000_000_000L);
            return seconds;
        }
    }

    static class LaterStep extends Step {
        @Override
        int inner(int seconds) {
            return 0;
        }
    }

    static int middle(Step step, int seconds) {
        return step.inner(seconds) + 1;
    }

    static int outer(Step step, int seconds) {
        return middle(step, seconds) + 1;
    }

    static void lockIt(Object object) {
        synchronized (object) {
            object.hashCode();
        }
    }

    static void viaInlined(Object object) {
        lockIt(object);
    }

    // -Xbatch has the loop wait for the compiler.
    static void blockInCompiledCode() {
        Object free = new Object();
        for (int i = 0; i < 20_000; i++)
            viaInlined(free);
        viaInlined(monitor);
    }

    // The compiler takes Step for the only class of its kind, until LaterStep is loaded.
    static void blockInDeoptimisedCode() {
        Step step = new Step();
        for (int i = 0; i < 1000; i++)
            outer(step, 0);
        while (true)
            outer(step, 1000);
    }

    static void hold() throws InterruptedException {
        lock.lock();
        table.writeLock().lock();
        synchronized (monitor) {
            synchronized (signal) {
                signal.notify();
                Thread.sleep(1_000_000);
            }
        }
    }

    static void await(Object object) throws InterruptedException {
        synchronized (object) {
            object.wait();
        }
    }

    static native void enterLibrary();

    static native void waitInLibrary();

    static void calledBack() {
        inNativeCode.countDown();
        waitInLibrary();
    }

    static void größe𝑥() throws IOException {
        Pipe.open().source().read(ByteBuffer.allocate(1));
    }

    static Thread block(String name, Workload.Job job) throws InterruptedException {
        Thread thread = Workload.start(name, job);
        Workload.awaitBlocked(thread);
        return thread;
    }

    public static void main(String[] args) throws Exception {
        System.load(args[0]);
        Workload.start("blocked in a read", Blocked::größe𝑥);
        Workload.start("blocked in a library", Blocked::enterLibrary);
        inNativeCode.await();
        block("blocked after a notify", () -> await(signal));
        Thread holder = block("holder", Blocked::hold);
        block("blocked on a monitor", () -> lockIt(monitor));
        block("blocked in compiled code", Blocked::blockInCompiledCode);
        block("blocked in deoptimised code", Blocked::blockInDeoptimisedCode);
        Class.forName("Blocked$LaterStep");
        block("blocked on a lock", lock::lock);
        block("blocked on a write lock", table.writeLock()::lock);
        block("blocked in a join", holder::join);
        block("blocked in Object.wait, 名前 and all", () -> await(new Object()));
        System.gc();
        Workload.ready();
    }
}
