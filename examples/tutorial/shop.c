/* The program of docs/tutorial.md: a shop that handles 1,000 orders. It has one slow function and
 * one leak, on purpose. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PRODUCTS = 50000, ORDERS = 1000 };

struct product {
    char name[16];
    int price;
};

struct order {
    char product[16];
    int quantity;
    char address[236];
};

static struct product products[PRODUCTS];

void load_products(void) {
    for (int i = 0; i < PRODUCTS; i++) {
        snprintf(products[i].name, sizeof products[i].name, "item-%05d", i);
        products[i].price = 100 + i % 900;
    }
}

int find_price(const char *name) {
    for (int i = 0; i < PRODUCTS; i++)
        if (strcmp(products[i].name, name) == 0)
            return products[i].price;
    return 0;
}

struct order *read_order(int id) {
    struct order *order = calloc(1, sizeof *order);
    if (!order)
        abort();
    snprintf(order->product, sizeof order->product, "item-%05d", id * 7919 % PRODUCTS);
    order->quantity = id % 10;
    return order;
}

int handle_order(int id) {
    struct order *order = read_order(id);
    if (order->quantity == 0) {
        return 0;
    }
    int cost = order->quantity * find_price(order->product);
    free(order);
    return cost;
}

int main(void) {
    long total = 0;
    load_products();
    for (int id = 0; id < ORDERS; id++)
        total += handle_order(id);
    printf("sold for %ld\n", total);
    return 0;
}
