// Steers the log through the managed class. Of 60 Item objects and 6 throws, it lets 20 and 2 be
// recorded, and it asks for one heap snapshot.
using System;
using System.Threading;
using Mono.Profiler.Log;

class Item {}

static class Steer {
    static object keep;

    static void Act() {
        for (int i = 0; i < 20; i++) keep = new Item();
        for (int i = 0; i < 2; i++)
            try { throw new InvalidOperationException(); } catch (InvalidOperationException) {}
    }

    static void Main() {
        Console.WriteLine($"attached {LogProfiler.IsAttached} {LogProfiler.MaxStackTraceFrames}");
        Act();
        LogProfiler.GCAllocationEventsEnabled = LogProfiler.ExceptionEventsEnabled = true;
        Act();
        LogProfiler.GCAllocationEventsEnabled = LogProfiler.ExceptionEventsEnabled = false;
        Act();

        int collections = GC.CollectionCount(1);
        LogProfiler.TriggerHeapshot();
        while (GC.CollectionCount(1) == collections) Thread.Sleep(5);

        foreach (var property in typeof(LogProfiler).GetProperties()) {
            if (!property.CanWrite) continue;
            object before = property.GetValue(null);
            property.SetValue(null, before is bool ? true : before is int ? (object)7 : LogHeapshotMode.OnDemand);
            Console.WriteLine($"{property.Name} {before} {property.GetValue(null)}");
            if (!(before is int)) property.SetValue(null, before);
        }
        Console.WriteLine(LogProfiler.SetSampleParameters(LogSampleMode.Real, 50));
        Console.WriteLine($"{LogProfiler.SampleMode} {LogProfiler.SampleFrequency}");
    }
}
