// java Shop busy|deadlock|idle|files
// busy: checkout spends 70 % in priceItems and 30 % in addTax, which are soon compiled and inlined.
// deadlock: "refund" holds a monitor and wants a ReentrantLock; "restock" the other way round.
// idle: pools, a timer and a condition, all without work.
// files: writes the file "receipt" a hundred times a second.
import java.io.FileOutputStream;
import java.util.Timer;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executors;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.locks.ReentrantLock;

public class Shop {
    static final Object till = new Object();
    static final ReentrantLock stock = new ReentrantLock();
    static final CountDownLatch begun = new CountDownLatch(2);
    static volatile long sink;

    static void burn(int rounds) {
        // Each division waits for the last, so a round costs the same however the loop is compiled.
        long value = sink;
        for (int i = 0; i < rounds; i++)
            value = Long.MAX_VALUE / (value & 0xffff | 0x10000);
        sink = value;
    }

    static void priceItems() {
        burn(70000);
    }

    static void addTax() {
        burn(30000);
    }

    static void checkout() {
        while (true) {
            priceItems();
            addTax();
        }
    }

    static void meet() {
        begun.countDown();
        while (begun.getCount() > 0)
            Thread.yield();
    }

    static void refund() {
        synchronized (till) {
            meet();
            stock.lock();
        }
    }

    static void restock() {
        stock.lock();
        meet();
        synchronized (till) {
            sink++;
        }
    }

    static void printReceipt() throws Exception {
        try (FileOutputStream out = new FileOutputStream("receipt")) {
            out.write(0);
        }
    }

    public static void main(String[] args) throws Exception {
        if (args[0].equals("busy")) {
            new Thread(Shop::checkout, "checkout").start();
        } else if (args[0].equals("deadlock")) {
            Thread refund = new Thread(Shop::refund, "refund"), restock = new Thread(Shop::restock, "restock");
            refund.start();
            restock.start();
            Workload.awaitBlocked(refund);
            Workload.awaitBlocked(restock);
        } else if (args[0].equals("files")) {
            Workload.start("printer", () -> {
                while (true) {
                    printReceipt();
                    Thread.sleep(10);
                }
            });
        } else {
            Executors.newFixedThreadPool(1).submit(() -> sink++).get();
            Executors.newCachedThreadPool().submit(() -> sink++).get();
            new ForkJoinPool(1).submit(() -> sink++).get();
            new Timer();
            Workload.awaitBlocked(Workload.start("latch", begun::await));
        }
        Workload.ready();
        System.exit(0);
    }
}
