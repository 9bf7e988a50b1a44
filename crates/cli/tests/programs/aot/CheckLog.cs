// Reads an MLPD file with Mono.Profiler.Log, in file order and in order of time. Prints how often
// each kind of event occurs, and a line that starts with "broken" for each rule that the file breaks.
using System;
using System.Collections.Generic;
using System.IO;
using Mono.Profiler.Log;

class Rules : LogEventVisitor {
    public readonly SortedDictionary<string, int> Counts = new SortedDictionary<string, int>();
    public bool IsSorted;
    readonly HashSet<string> defined = new HashSet<string>();
    ulong latest, lastSync;

    void Break(string rule) { Count("broken in " + (IsSorted ? "time" : "file") + " order: " + rule); }

    void Count(string what) {
        int count;
        Counts.TryGetValue(what, out count);
        Counts[what] = count + 1;
    }

    void Define(string kind, long id) { defined.Add(kind + id); }

    void Use(string kind, long id) {
        if (!defined.Contains(kind + id))
            Break(kind + " used before its definition");
    }

    void Use(IEnumerable<long> methods) {
        foreach (long method in methods)
            Use("method", method);
    }

    public override void VisitBefore(LogEvent e) {
        Count(e.GetType().Name);
        if (e.Timestamp < lastSync || (IsSorted || e is SynchronizationPointEvent) && e.Timestamp < latest)
            Break("event on the wrong side of a sync point");
        latest = Math.Max(latest, e.Timestamp);
    }

    public override void Visit(SynchronizationPointEvent e) {
        lastSync = e.Timestamp;
        Count("sync " + e.Type);
    }

    public override void Visit(ClassLoadEvent e) { Define("class", e.ClassPointer); }
    public override void Visit(VTableLoadEvent e) { Use("class", e.ClassPointer); Define("vtable", e.VTablePointer); }
    public override void Visit(JitEvent e) { Define("method", e.MethodPointer); }
    public override void Visit(EnterEvent e) { Use("method", e.MethodPointer); }
    public override void Visit(AllocationEvent e) { Use("vtable", e.VTablePointer); Use(e.Backtrace); }
    public override void Visit(HeapObjectEvent e) { Use("vtable", e.VTablePointer); }
    public override void Visit(SampleHitEvent e) { Use(e.ManagedBacktrace); }
    public override void Visit(ThrowEvent e) { Use(e.Backtrace); }
}

class CheckLog {
    static void Main(string[] args) {
        Rules inFile = new Rules(), inTime = new Rules { IsSorted = true };
        using (var stream = new LogStream(File.OpenRead(args[0])))
            new LogProcessor(stream, inFile, inTime).Process();
        foreach (var count in inFile.Counts)
            Console.WriteLine("{0} = {1}", count.Key, count.Value);
        foreach (var count in inTime.Counts)
            if (count.Key.StartsWith("broken"))
                Console.WriteLine("{0} = {1}", count.Key, count.Value);
    }
}
