// java Locks.java: prints "ready PID" and runs for a minute.
// Three pools and a timer are idle, and three threads take turns to accept. Once the file "contend"
// exists, others compete for a monitor, and wait for a ReentrantLock whose owner is busy.
import java.io.File;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.util.Timer;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.locks.ReentrantLock;

public class Locks {
    static final Object till = new Object();
    static final ReentrantLock stock = new ReentrantLock();

    static void spawn(String name, Callable<?> job) {
        new Thread(() -> {
            try {
                job.call();
            } catch (Exception e) {
                throw new IllegalStateException(e);
            }
        }, name).start();
    }

    static Object contend() throws InterruptedException {
        while (true) {
            synchronized (till) { Thread.sleep(5); }
        }
    }

    static Object keepLock() throws InterruptedException {
        stock.lock();
        while (true) Thread.sleep(5);
    }

    public static void main(String[] args) throws Exception {
        Executors.newFixedThreadPool(2).submit(() -> 1).get();
        Executors.newScheduledThreadPool(1).submit(() -> 1).get();
        new ForkJoinPool(2).submit(() -> 1).get();
        Timer timer = new Timer();
        ServerSocket server = new ServerSocket(0, 1, InetAddress.getLoopbackAddress());
        for (int i = 0; i < 3; i++) spawn("acceptor-with-a-long-name", server::accept);
        System.out.println("ready " + new File("/proc/self").getCanonicalFile().getName());

        long end = System.currentTimeMillis() + 60000;
        while (!new File("contend").exists() && System.currentTimeMillis() < end) Thread.sleep(100);
        for (int i = 0; i < 4; i++) {
            spawn("contender", Locks::contend);
            spawn("patient", Locks::keepLock);
        }
        System.out.println("contending");
        Thread.sleep(Math.max(end - System.currentTimeMillis(), 0));
        timer.cancel();
        System.exit(0);
    }
}
