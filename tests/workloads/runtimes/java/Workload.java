// What the Java workloads share. They are written for Java 8, and run on any later version.
import java.io.File;
import java.io.IOException;

final class Workload {
    interface Job {
        void run() throws Exception;
    }

    private Workload() {}

    static Runnable unchecked(Job job) {
        return () -> {
            try {
                job.run();
            } catch (Exception e) {
                throw new IllegalStateException(e);
            }
        };
    }

    static Thread start(String name, Job job) {
        Thread thread = new Thread(unchecked(job), name);
        thread.setDaemon(true);
        thread.start();
        return thread;
    }

    static void awaitBlocked(Thread thread) throws InterruptedException {
        while (thread.getState() == Thread.State.RUNNABLE)
            Thread.sleep(1);
    }

    // Prints "ready PID", and ends the program after five minutes.
    static void ready() throws IOException, InterruptedException {
        System.out.println("ready " + new File("/proc/self").getCanonicalFile().getName());
        Thread.sleep(300_000);
    }
}
