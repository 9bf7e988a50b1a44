/* A small stack language that reports its own calls and objects to ringtrace. It is C and C++.
 *
 *   lib=$(ringtrace lib-dir)
 *   cc interpreter.c -I"$lib" -L"$lib" -Wl,-rpath,"$lib" -lringtrace -o interpreter
 *   ./interpreter demo.stack calls,alloc && ringtrace report trace.rtrace
 */
#include <ringtrace.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_TOKENS = 4096, MAX_FUNCTIONS = 256, MAX_VALUES = 1024, MAX_BOXES = 1024, MAX_DEPTH = 1000 };

struct token {
    char text[32];
    unsigned line;
};

struct function {
    const struct token *name; /* the body follows it */
    ringtrace_method method;
};

static struct token tokens[MAX_TOKENS + 1];
static struct function functions[MAX_FUNCTIONS];
static long values[MAX_VALUES];
static long *boxes[MAX_BOXES];
static int function_count, value_count;
static ringtrace_class box_class;

static void fail(const char *why, const char *what) {
    fprintf(stderr, "interpreter: %s%s\n", why, what);
    exit(1);
}

static void check(ringtrace_status status) {
    if (status != RINGTRACE_OK)
        fail("ringtrace: ", ringtrace_last_error());
}

static int is(const struct token *token, const char *text) { return strcmp(token->text, text) == 0; }

static void read_tokens(const char *path) {
    FILE *file = fopen(path, "r");
    char line[1024];
    int count = 0;
    if (!file)
        fail("cannot read ", path);
    for (unsigned number = 1; fgets(line, sizeof line, file); number++) {
        for (char *word = strtok(line, " \t\r\n"); word && *word != '#'; word = strtok(NULL, " \t\r\n")) {
            if (count == MAX_TOKENS || strlen(word) >= sizeof tokens[0].text)
                fail("too much text at ", word);
            strcpy(tokens[count].text, word);
            tokens[count++].line = number;
        }
    }
    fclose(file);
}

/* Everything is defined once, as it is loaded. Events then need only the handles. */
static ringtrace_image load(const char *path) {
    const char *slash = strrchr(path, '/');
    ringtrace_image image;
    read_tokens(path);
    check(ringtrace_define_image(slash ? slash + 1 : path, path, &image));
    check(ringtrace_define_class(image, "Box", &box_class));
    for (const struct token *token = tokens; token->text[0]; token++) {
        if (!is(token, ":"))
            continue;
        if (function_count == MAX_FUNCTIONS || !token[1].text[0])
            fail("cannot define ", token[1].text);
        struct function *function = &functions[function_count++];
        function->name = token + 1;
        check(ringtrace_define_method(image, NULL, token[1].text, path, token->line, &function->method));
    }
    return image;
}

static void push(long value) {
    if (value_count == MAX_VALUES)
        fail("too many values", "");
    values[value_count++] = value;
}

static long pop(void) {
    if (value_count == 0)
        fail("too few values", "");
    return values[--value_count];
}

static long box(long value) {
    long index = 0;
    while (index < MAX_BOXES && boxes[index])
        index++;
    if (index == MAX_BOXES || !(boxes[index] = (long *)malloc(sizeof value)))
        fail("too many boxes", "");
    *boxes[index] = value;
    ringtrace_alloc(boxes[index], sizeof value, box_class);
    return index;
}

static long unbox(long index) {
    if (index < 0 || index >= MAX_BOXES || !boxes[index])
        fail("not a box", "");
    long value = *boxes[index];
    ringtrace_free(boxes[index]);
    free(boxes[index]);
    boxes[index] = NULL;
    return value;
}

/* Runs a number or a built-in word, and says whether it was one. */
static int run_primitive(const struct token *token) {
    char *end;
    long number = strtol(token->text, &end, 10);
    if (!*end) {
        push(number);
    } else if (is(token, "+") || is(token, "-") || is(token, "<")) {
        long right = pop(), left = pop();
        push(is(token, "+") ? left + right : is(token, "-") ? left - right : left < right);
    } else if (is(token, "dup")) {
        long top = pop();
        push(top);
        push(top);
    } else if (is(token, "swap")) {
        long top = pop(), below = pop();
        push(top);
        push(below);
    } else if (is(token, "drop")) {
        pop();
    } else if (is(token, "print")) {
        printf("%ld\n", pop());
    } else if (is(token, "box")) {
        push(box(pop()));
    } else if (is(token, "unbox")) {
        push(unbox(pop()));
    } else {
        return is(token, "then");
    }
    return 1;
}

static void call(const char *name, int depth) {
    const struct function *function = functions;
    int skipping = 0;
    while (function < functions + function_count && !is(function->name, name))
        function++;
    if (function == functions + function_count)
        fail("unknown word ", name);
    if (depth == MAX_DEPTH)
        fail("too deep in ", name);

    ringtrace_enter(function->method);
    for (const struct token *token = function->name + 1; token->text[0] && !is(token, ";"); token++) {
        if (skipping)
            skipping += is(token, "if") - is(token, "then");
        else if (is(token, "if"))
            skipping = !pop();
        else if (is(token, "return"))
            break;
        else if (!run_primitive(token))
            call(token->text, depth + 1);
    }
    ringtrace_leave(function->method);
}

int main(int argc, char **argv) {
    if (argc < 2)
        fail("usage: interpreter SCRIPT [RECORDING-OPTIONS]", "");
    ringtrace_image image = load(argv[1]);
    if (argc > 2)
        check(ringtrace_start(argv[2]));
    call("main", 0);
    check(ringtrace_unload_image(image));
    if (argc > 2)
        check(ringtrace_stop());
    return 0;
}
