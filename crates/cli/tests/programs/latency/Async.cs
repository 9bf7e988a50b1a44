// Request 42 awaits `Db` for 500 ms. `Audit` waits 300 ms for a lock that another thread holds.
using System;
using System.Collections.Generic;
using System.Linq;
using System.Threading;
using System.Threading.Tasks;

namespace Shop {
    class Svc {
        static readonly object gate = new object();

        static IEnumerable<int> Ids(int count) {
            for (int id = 0; id < count; id++) yield return id;
        }

        static long Price(int count) => Ids(count).Select(id => (long)id).Sum();

        static async Task<string> Db(int id) {
            await Task.Delay(id == 42 ? 500 : 2);
            return "row" + id;
        }

        static async Task<T> Same<T>(T value, bool fails) {
            await Task.Yield();
            if (fails) throw new InvalidOperationException();
            return value;
        }

        static void Audit() {
            lock (gate) {}
        }

        public static async Task<long> Handle(int id) {
            var row = await Db(id);
            // Moves the tasks that are in flight.
            if (id % 10 == 0) GC.Collect();
            try {
                await Same(row, id == 7);
            } catch (InvalidOperationException) {}
            return await Task.Run(() => Price(30)) + row.Length;
        }

        static async Task Quick() {
            await Task.Delay(50);
        }

        // The sleep runs inside the last poll of `Quick`.
        static async Task Dawdle() {
            await Task.WhenAll(Quick());
            Thread.Sleep(600);
        }

        static void Main() {
            Dawdle().Wait();
            long total = 0;
            for (int id = 0; id < 50; id++) total += Handle(id).Result;
            var isHeld = new ManualResetEvent(false);
            new Thread(() => {
                lock (gate) {
                    isHeld.Set();
                    Thread.Sleep(300);
                }
            }).Start();
            isHeld.WaitOne();
            Audit();
            Console.WriteLine(total);
        }
    }
}
