// The shop of docs/tutorial.md in C#, for the pages about Mono. It handles 1,000 orders, and has one
// slow method and one leak, on purpose.
using System;
using System.Collections.Generic;

class Order {
    public int Product, Quantity;
    public byte[] Address = new byte[1000];
}

static class Shop {
    static readonly int[] products = new int[50000];
    static readonly List<Order> refused = new List<Order>();

    static void LoadProducts() {
        for (int i = 0; i < products.Length; i++)
            products[i] = i;
    }

    static int FindPrice(int product) {
        for (int i = 0; i < products.Length; i++)
            if (products[i] == product)
                return 100 + i % 900;
        return 0;
    }

    static Order ReadOrder(int id) {
        return new Order { Product = id * 7919 % products.Length, Quantity = id % 10 };
    }

    static int HandleOrder(int id) {
        Order order = ReadOrder(id);
        if (order.Quantity == 0) {
            refused.Add(order);
            return 0;
        }
        return order.Quantity * FindPrice(order.Product);
    }

    static void Main() {
        long total = 0;
        LoadProducts();
        for (int id = 0; id < 1000; id++) {
            total += HandleOrder(id);
            // Each collection is a chance for a heap snapshot.
            if (id % 500 == 499)
                GC.Collect();
        }
        Console.WriteLine("sold for " + total);
    }
}
