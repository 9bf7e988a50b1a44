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

    static void Main(string[] args) {
        var tally = new Tally();
        using (var file = File.OpenRead(args[0]))
            new LogProcessor(new LogStream(file), null, tally).Process(CancellationToken.None);
        foreach (var pair in tally.counts) Console.WriteLine($"{pair.Key} {pair.Value}");
    }
}
