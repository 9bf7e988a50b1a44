// Right answer: of 100000 Handle calls on 4 threads, only request 73421 is slow (50 ms), inside Lookup.
using System.Threading;
using System.Collections.Generic;
using System.Runtime.CompilerServices;
class P {
    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Parse(int id) {}
    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Lookup(int id) {
        if (id == 73421)
            Thread.Sleep(50);
    }
    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Handle(int id) {
        Parse(id);
        Lookup(id);
    }
    static void Main() {
        var threads = new List<Thread>();
        for (int t = 0; t < 4; t++) {
            int first = t * 25000;
            var thread = new Thread(() => {
                for (int i = 0; i < 25000; i++)
                    Handle(first + i);
            });
            thread.Start();
            threads.Add(thread);
        }
        threads.ForEach(thread => thread.Join());
    }
}
