// Reads an MLPD file with Mono.Profiler.Log, in time order, and prints how often each kind of event occurs.
using System;
using System.Collections.Generic;
using System.IO;
using System.Threading;
using Mono.Profiler.Log;

class Tally : LogEventVisitor {
    readonly SortedDictionary<string, int> counts = new SortedDictionary<string, int>();

    void Count(string kind) { counts[kind] = counts.TryGetValue(kind, out int count) ? count + 1 : 1; }

    public override void VisitBefore(LogEvent ev) { Count(ev.GetType().Name); }
    public override void Visit(GCHandleCreationEvent ev) { Count("Created" + ev.Type); }
    public override void Visit(GCHandleDeletionEvent ev) { Count("Deleted" + ev.Type); }
    public override void Visit(ExceptionClauseEvent ev) { Count("Clause" + ev.Type); }
    public override void Visit(MonitorEvent ev) { Count("Monitor" + ev.Event); }

    // Counts "StaticsOf:CLASS" for each range of static roots, by the vtable that its key names.
    readonly Dictionary<long, string> classes = new Dictionary<long, string>();
    readonly Dictionary<long, long> vtables = new Dictionary<long, long>();
    readonly List<long> statics = new List<long>();
    public override void Visit(ClassLoadEvent ev) { classes[ev.ClassPointer] = ev.Name; }
    public override void Visit(VTableLoadEvent ev) { vtables[ev.VTablePointer] = ev.ClassPointer; }
    public override void Visit(HeapRootRegisterEvent ev) {
        if (ev.Source == LogHeapRootSource.Static) statics.Add(ev.Key);
    }

    void CountStatics() {
        foreach (long key in statics) {
            string name = null;
            if (vtables.TryGetValue(key, out long owner)) classes.TryGetValue(owner, out name);
            Count("StaticsOf:" + (name ?? "?").Replace(' ', '_'));
        }
    }

    static void Main(string[] args) {
        var tally = new Tally();
        using (var file = File.OpenRead(args[0]))
            new LogProcessor(new LogStream(file), null, tally).Process(CancellationToken.None);
        tally.CountStatics();
        foreach (var pair in tally.counts) Console.WriteLine($"{pair.Key} {pair.Value}");
    }
}
