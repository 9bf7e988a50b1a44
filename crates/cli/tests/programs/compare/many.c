// 200 methods of equal cost, each called 5 times.
volatile unsigned sum;

#define TEN(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7) X(n##8) X(n##9)
#define FIFTY(X, n) TEN(X, n##0) TEN(X, n##1) TEN(X, n##2) TEN(X, n##3) TEN(X, n##4)
#define EACH(X) FIFTY(X, a) FIFTY(X, b) FIFTY(X, c) FIFTY(X, d)

#define DEFINE(name)                                     \
    __attribute__((noinline)) void method_##name(void) { \
        for (int i = 0; i < 10000; i++)                  \
            sum = sum * 3 + i;                           \
    }
#define CALL(name) method_##name();

EACH(DEFINE)

int main(void) {
    for (int i = 0; i < 5; i++) {
        EACH(CALL)
    }
}
