// Right answer: Id<int> 100 calls; the body that Mono shares between Id<string> and Id<Uri> 500 calls.
// 100 Box<int>, 200 Box<string> and 300 Box<Uri> are allocated, each under its own type name.
using System;
using System.Runtime.CompilerServices;
class Box<T> {}
class P {
    static object keep;
    [MethodImpl(MethodImplOptions.NoInlining)]
    static T Id<T>(T x) {
        keep = new Box<T>();
        return x;
    }
    static void Main() {
        for (int i = 0; i < 100; i++)
            Id(1);
        for (int i = 0; i < 200; i++)
            Id("s");
        for (int i = 0; i < 300; i++)
            Id<Uri>(null);
    }
}
