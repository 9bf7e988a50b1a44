// "runs N" after a statement says how often it runs when there are no arguments.
using System;

namespace Shop {
    interface IPriced { int Price(); }

    class Box<T> {
        T item;
        public void Put(T value) {
            item = value; // runs 6
        }
        public T Take() {
            return item; // runs 0
        }
    }

    class Cart {
        public static int Total(int count) {
            int total = 0; // runs 2
            for (int i = 0; i < count; i++)
                total += i; // runs 13
            return total; // runs 2
        }
        public static int Sign(int number) {
            if (number < 0) // runs 1
                return -1; // runs 0
            return 1; // runs 1
        }
        public class Coupon {
            public static void Redeem(ref int amount, string code) {
                amount = 0; // runs 0
            }
        }
    }

    class Settings {
        static bool Read(System.Xml.XmlReader notLoadedYet) {
            return notLoadedYet.Read(); // runs 0
        }
    }

    class Program {
        [System.Runtime.InteropServices.DllImport("libc")]
        static extern void exit(int status);

        static void Main(string[] args) {
            Cart.Total(10);
            Cart.Total(3);
            Cart.Sign(5);
            for (int i = 0; i < 3; i++)
                new Box<int>().Put(i); // runs 3
            new Box<string>().Put("a");
            new Box<object>().Put("b");
            new Box<double>().Put(1);
            Console.WriteLine("done");
            string ending = args.Length > 0 ? args[0] : "";
            if (ending == "throw")
                throw new InvalidOperationException("unhandled");
            if (ending == "thread") {
                var thread = new System.Threading.Thread(() => { throw new InvalidOperationException("unhandled"); });
                thread.Start();
                thread.Join();
            }
            if (ending == "exit")
                Environment.Exit(3);
            if (ending == "native")
                exit(4);
        }
    }
}
