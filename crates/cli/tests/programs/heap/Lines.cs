using System;
using System.Collections.Generic;
using System.Runtime.InteropServices;

class Lines {
    static object kept;

    static void Garbage() {
        for (int round = 0; round < 40000; round++) kept = new byte[1000]; // garbage
        kept = new List<long>(77); // list
    }

    static void Native() {
        Marshal.AllocHGlobal(3 << 20);
    }

    static long Spin() {
        long sum = 1;
        for (int round = 0; round < 40000000; round++) sum += sum / (round | 1); // spin
        return sum;
    }

    static void Main(string[] arguments) {
        if (arguments.Length > 0) Spin();
        Garbage();
        for (int round = 0; round < 5; round++) Native();
    }
}
