// Passes fresh strings through Echo while other threads make the collector move them.
// The text of each is "v" and the number beside it.
using System;
using System.Threading;

class Churn {
    struct Pair { public string Text; public int Number; }
    static string Echo(int number, string text, Pair pair, ref string slot) { return text; }

    static void Run(int calls) {
        var slots = new string[1];
        for (int i = 0; i < calls; i++) {
            slots[0] = "v" + i;
            Echo(i, "v" + i, new Pair { Text = "v" + i, Number = i }, ref slots[0]);
        }
    }

    static void Main(string[] args) {
        int calls = int.Parse(args[0]);
        var collector = new Thread(() => { for (;;) { GC.Collect(0); Thread.Sleep(2); } }) { IsBackground = true };
        collector.Start();
        Run(calls);
    }
}
