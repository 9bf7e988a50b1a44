// Right answer: Try 200 calls, each catching an exception thrown inside the class library;
// After is called 1000 times, directly by Main. The same with a precompiled class library.
using System;
using System.Runtime.CompilerServices;
class P {
    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Try() {
        try {
            int.Parse("x");
        } catch (FormatException) {
        }
    }
    [MethodImpl(MethodImplOptions.NoInlining)]
    static void After() {}
    static void Main() {
        for (int i = 0; i < 200; i++)
            Try();
        for (int i = 0; i < 1000; i++)
            After();
    }
}
