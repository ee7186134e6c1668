// java Waiters woken|queues|signalled
// woken: eight threads want a monitor that "main" has, and are woken all the time to try it again.
// queues: for each kind of queue, "producer" waits for room and "consumer" for an item.
// signalled: three waits are over, but "signaller" has their locks, and is in a deadlock with one of them.
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingDeque;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.SynchronousQueue;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.Condition;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;
import java.util.function.Supplier;

public class Waiters {
    static final Object monitor = new Object();

    static void enter() {
        synchronized (monitor) {
            monitor.hashCode();
        }
    }

    // An interrupt unparks a thread that wants a monitor, but does not end its wait.
    static void keepWaking() throws Exception {
        List<Thread> waiters = new ArrayList<>();
        synchronized (monitor) {
            for (int i = 0; i < 8; i++) {
                waiters.add(Workload.start("woken", Waiters::enter));
                Workload.awaitBlocked(waiters.get(i));
            }
            Workload.start("waker", () -> {
                while (true)
                    waiters.forEach(Thread::interrupt);
            });
            Workload.ready();
        }
    }

    static void waitAtBothEnds(Supplier<BlockingQueue<String>> kind) throws InterruptedException {
        BlockingQueue<String> full = kind.get(), empty = kind.get();
        full.offer("first");
        Workload.awaitBlocked(Workload.start("producer", () -> full.put("second")));
        Workload.awaitBlocked(Workload.start("consumer", empty::take));
    }

    static Condition startAwaiting(String name, Object held, Lock lock) throws InterruptedException {
        Condition condition = lock.newCondition();
        Workload.awaitBlocked(Workload.start(name, () -> {
            synchronized (held) {
                lock.lock();
                condition.await(1, TimeUnit.HOURS);
            }
        }));
        return condition;
    }

    static void signalAndHold() throws Exception {
        Lock lock = new ReentrantLock(), table = new ReentrantReadWriteLock().writeLock();
        Condition condition = startAwaiting("signalled", monitor, lock);
        startAwaiting("unsignalled", new Object(), lock);
        Condition change = startAwaiting("writer", new Object(), table);
        Object bell = new Object();
        Workload.start("timed out", () -> {
            synchronized (bell) {
                Workload.start("signaller", () -> {
                    lock.lock();
                    condition.signal();
                    table.lock();
                    change.signal();
                    synchronized (bell) {
                        enter();
                    }
                });
                while (true)
                    bell.wait(1);
            }
        });
        Workload.ready();
    }

    public static void main(String[] args) throws Exception {
        if (args[0].equals("woken")) {
            keepWaking();
        } else if (args[0].equals("signalled")) {
            signalAndHold();
        } else {
            waitAtBothEnds(() -> new ArrayBlockingQueue<>(1));
            waitAtBothEnds(() -> new LinkedBlockingQueue<>(1));
            waitAtBothEnds(() -> new LinkedBlockingDeque<>(1));
            waitAtBothEnds(SynchronousQueue::new);
            Workload.ready();
        }
    }
}
