// usage: Alternate calls GATE: as alternate.py.

import java.io.File;
import java.io.FileInputStream;
import java.io.IOException;

public class Alternate {
    static boolean left() {
        return new File("/auscult-none/left").exists();
    }

    static boolean right() {
        return new File("/auscult-none/right").exists();
    }

    static void calls() {
        for (int i = 0; i < 300; i++) {
            left(); // calls left
            right(); // calls right
        }
    }

    static void passGate(String path) throws IOException {
        try (FileInputStream gate = new FileInputStream(path)) {
            gate.read();
        }
    }

    public static void main(String[] args) throws IOException {
        System.out.println("ready " + new File("/proc/self").getCanonicalFile().getName());
        passGate(args[1]);
        calls();
        System.out.println("done");
        passGate(args[1]);
    }
}
