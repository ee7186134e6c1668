// java Calls: the thread "calls" makes short calls of every kind, as fast as it can.
//
// A method stepN calls only step(N+1), so any other stack is impossible. Worker's class is loaded
// anew all the time, in turn as Worker0 to Worker9. So its code is interpreted, compiled and freed,
// and that of another name takes its place. viaEven and viaOdd show which names are possible.
import java.io.DataInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.util.function.IntUnaryOperator;

public class Calls {
    public abstract static class Shape {
        abstract int step3(int n);
    }

    static class Copier extends Shape {
        final int[] numbers = new int[64];

        @Override
        int step3(int n) {
            System.arraycopy(numbers, 0, numbers, 1, n & 31);
            return step4(n) + 1;
        }
    }

    static class Allocator extends Shape {
        static volatile Object kept;

        @Override
        int step3(int n) {
            kept = new byte[n & 63];
            return step4(n) + 2;
        }
    }

    static class Locker extends Shape {
        @Override
        synchronized int step3(int n) {
            return step4(n) + (int) System.nanoTime();
        }
    }

    static final Shape[] shapes = {new Copier(), new Allocator(), new Locker()};
    static final RuntimeException failure = new RuntimeException();
    static volatile int sink;

    static int step5(long a, long b, long c, long d, long e, long f, long g, long h) {
        if ((a & 1023) == 0)
            throw failure;
        return (int) (b + c + d + e + f + g + h);
    }

    static int step4(int n) {
        return step5(n, n, n, n, n, n, n, n) + 1;
    }

    public static int step2(int n) {
        try {
            return shapes[n % shapes.length].step3(n);
        } catch (RuntimeException e) {
            return 0;
        }
    }

    // Each has a call of its own, or the compiler would inline the other's classes into it too.
    static void viaEven(IntUnaryOperator worker) {
        for (int i = 0; i < 100_000; i++)
            sink = worker.applyAsInt(i);
    }

    static void viaOdd(IntUnaryOperator worker) {
        for (int i = 0; i < 100_000; i++)
            sink = worker.applyAsInt(i);
    }

    static class Loader extends ClassLoader {
        IntUnaryOperator load(String code, int number) throws ReflectiveOperationException {
            byte[] bytes = code.replace("WorkerX", "Worker" + number).getBytes(StandardCharsets.ISO_8859_1);
            return (IntUnaryOperator) defineClass(null, bytes, 0, bytes.length).getConstructor().newInstance();
        }
    }

    static String readWorker() throws IOException {
        try (InputStream in = Calls.class.getResourceAsStream("Calls$WorkerX.class")) {
            byte[] bytes = new byte[in.available()];
            new DataInputStream(in).readFully(bytes);
            return new String(bytes, StandardCharsets.ISO_8859_1);
        }
    }

    public static class WorkerX implements IntUnaryOperator {
        static int step1(int n) {
            return step2(n) + 1;
        }

        @Override
        public int applyAsInt(int n) {
            return step1(n) + 1;
        }
    }

    static void work() throws Exception {
        String code = readWorker();
        for (int round = 1;; round++) {
            viaEven(new Loader().load(code, round % 5 * 2));
            viaOdd(new Loader().load(code, round % 5 * 2 + 1));
            if (round % 8 == 0)
                System.gc();
        }
    }

    public static void main(String[] args) throws Exception {
        Workload.start("calls", Calls::work);
        Workload.ready();
    }
}
