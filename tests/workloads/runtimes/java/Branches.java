// java -Xbatch -XX:CompileCommand=dontinline,Branches::far Branches
// viaEven calls only Even, and viaOdd only Odd.
//
// Both go through `shared`, whose profile has both classes. So the compiler inlines both into each.
// The time goes to divisions that come before the test of the class, and have no record of their own.
public class Branches {
    interface Step {
        int run(int n);
    }

    static class Even implements Step {
        @Override
        public int run(int n) {
            return far(n) + 1;
        }
    }

    static class Odd implements Step {
        @Override
        public int run(int n) {
            return far(n) * 3;
        }
    }

    static volatile Step even = new Even(), odd = new Odd();
    static volatile int sink;

    static int far(int n) {
        return (int) System.nanoTime();
    }

    static int shared(Step step, int n) {
        return step.run(1000003 / (n | 1) + 7 / (sink | 1));
    }

    static void viaEven(Step step) {
        for (int i = 0; i < 1000; i++)
            sink = shared(step, i);
    }

    static void viaOdd(Step step) {
        for (int i = 0; i < 1000; i++)
            sink = shared(step, i);
    }

    static void alternate() {
        viaEven(even);
        viaOdd(odd);
    }

    public static void main(String[] args) throws Exception {
        for (int i = 0; i < 300; i++)
            alternate();
        Workload.start("branches", () -> {
            while (true)
                alternate();
        });
        Workload.ready();
    }
}
