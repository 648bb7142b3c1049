// Null pointers, wrong sizes, callbacks that fail, grants that change, and a table through Arrow's stream interface.

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fedmat.h"

#define REQUIRE(holds) ((holds) ? (void)0 : (printf("line %d: %s\n", __LINE__, fedmat_last_error()), exit(1)))
#define OK(call) REQUIRE((call) == FEDMAT_STATUS_OK)
#define FAILS(call, status, words) REQUIRE((call) == FEDMAT_STATUS_##status && strstr(fedmat_last_error(), words))

// The layouts that Arrow's C interface fixes.
struct ArrowSchema {
    const char *format, *name, *metadata;
    int64_t flags, n_children;
    struct ArrowSchema **children, *dictionary;
    void (*release)(struct ArrowSchema *);
    void *private_data;
};
struct ArrowArray {
    int64_t length, null_count, offset, n_buffers, n_children;
    const void **buffers;
    struct ArrowArray **children, *dictionary;
    void (*release)(struct ArrowArray *);
    void *private_data;
};
struct ArrowArrayStream {
    int (*get_schema)(struct ArrowArrayStream *, struct ArrowSchema *);
    int (*get_next)(struct ArrowArrayStream *, struct ArrowArray *);
    const char *(*get_last_error)(struct ArrowArrayStream *);
    void (*release)(struct ArrowArrayStream *);
    void *private_data;
};

static double cells[40];
static int32_t counts[40];
static atomic_int releases, is_audit_broken, batches_left;

static void count_release(void *context) { (void)context, releases++; }
static void release_schema(struct ArrowSchema *schema) { schema->release = NULL; }
static void release_array(struct ArrowArray *array) { array->release = NULL; }
static void release_stream(struct ArrowArrayStream *stream) { stream->release = NULL; }
static const char *stream_error(struct ArrowArrayStream *stream) { return (void)stream, "the query failed"; }

static int get_schema(struct ArrowArrayStream *stream, struct ArrowSchema *out) {
    static struct ArrowSchema x = {.format = "g", .name = "x", .release = release_schema};
    static struct ArrowSchema n = {.format = "i", .name = "n", .release = release_schema}, *children[] = {&x, &n};
    *out = (struct ArrowSchema){"+s", "", NULL, 0, 2, children, NULL, release_schema, stream};
    return 0;
}

static int get_next(struct ArrowArrayStream *stream, struct ArrowArray *out) {
    static const void *no_nulls[] = {NULL}, *of_x[] = {NULL, cells}, *of_n[] = {NULL, counts};
    static struct ArrowArray x = {.length = 40, .n_buffers = 2, .buffers = of_x, .release = release_array};
    static struct ArrowArray n = {.length = 40, .n_buffers = 2, .buffers = of_n, .release = release_array}, *children[] = {&x, &n};
    int left = batches_left--;
    *out = (struct ArrowArray){40, 0, 0, 1, 2, no_nulls, children, NULL, left > 0 ? release_array : NULL, stream};
    return left < 0 ? 5 : 0;
}

static FedmatStatus table_of(int batches, FedmatDataset **out) {
    struct ArrowArrayStream stream = {get_schema, get_next, stream_error, release_stream, NULL};
    batches_left = batches;
    return fedmat_dataset_from_arrow(&stream, out);
}

static FedmatDataset *load(void *context, const char *name) {
    FedmatDataset *dataset = NULL;
    if (strcmp(name, "lazy") == 0) fedmat_dataset_from_buffer(cells, 40, 40, 1, NULL, count_release, context, &dataset);
    return dataset;
}

static int audit(void *context, const char *event) { return (void)context, is_audit_broken && strstr(event, "release"); }

static int fail(void *context, const FedmatMatrix *inputs, double *result, size_t rows, size_t cols) {
    return (void)context, (void)inputs, (void)result, (void)rows, (void)cols, 42;
}

static FedmatIdentity *site, *analyst;
static FedmatWorker *worker;

// Evaluates a number from the dataset X, in a session of its own.
static FedmatStatus evaluate(const char *dataset, const char *expression, double expected) {
    char script[200];
    snprintf(script, sizeof script, "X = federated(addresses=list('s/%s')); out = %s; print('done')", dataset, expression);
    FedmatSite known = {"s", fedmat_worker_address(worker), fedmat_identity_id(site)};
    const char *output = "out";
    FedmatSession *session;
    FedmatResults *results;
    FedmatMatrix out;
    OK(fedmat_session_new(analyst, &known, 1, &session));
    FedmatStatus status = fedmat_session_run(session, script, &output, 1, &results);
    REQUIRE((status == FEDMAT_STATUS_OK) == (results != NULL));
    if (results) {
        OK(fedmat_results_matrix(results, 0, &out));
        REQUIRE(out.rows == 1 && out.values[0] == expected && strcmp(fedmat_results_printed(results), "done\n") == 0);
        FAILS(fedmat_results_matrix(results, 1, &out), INVALID, "no output 1");
        FAILS(fedmat_results_matrix(results, 0, NULL), INVALID, "NULL");
    }
    fedmat_results_free(results);
    fedmat_session_free(session);
    return status;
}

static void bad_arguments(void) {
    FedmatDataset *dataset;
    FedmatBuilder *builder;
    FedmatSession *session;
    FedmatResults *results;
    char *text;
    FAILS(fedmat_identity_new(NULL, NULL), INVALID, "`out` is NULL");
    FAILS(fedmat_dataset_from_buffer(cells, 40, 7, 6, NULL, count_release, NULL, &dataset), INVALID, "7 x 6");
    FAILS(fedmat_dataset_from_buffer(cells, 0, SIZE_MAX / 2 + 1, 2, NULL, count_release, NULL, &dataset), INVALID, "fill");
    FAILS(fedmat_dataset_from_buffer(cells, SIZE_MAX, SIZE_MAX, 1, NULL, count_release, NULL, &dataset), INVALID, "large");
    FAILS(fedmat_dataset_from_buffer(NULL, 40, 40, 1, NULL, count_release, NULL, &dataset), INVALID, "`values`");
    FAILS(fedmat_dataset_from_buffer(cells, 40, 40, 1, NULL, count_release, NULL, NULL), INVALID, "`out`");
    REQUIRE(dataset == NULL && atomic_exchange(&releases, 0) == 5);
    FAILS(fedmat_dataset_from_arrow(NULL, &dataset), INVALID, "`stream`");
    FAILS(table_of(-1, &dataset), DATA, "the query failed");
    FAILS(fedmat_builder_new(NULL, NULL, &builder), INVALID, "`identity`");
    FAILS(fedmat_builder_new(site, "{\"lisen\": 1}", &builder), INVALID, "lisen");
    FAILS(fedmat_builder_new(site, "\xff", &builder), INVALID, "UTF-8");
    FAILS(fedmat_builder_on_audit(NULL, audit, NULL), INVALID, "`builder`");
    FAILS(fedmat_worker_start(NULL, &worker), INVALID, "`builder`");
    FAILS(fedmat_worker_serve(NULL, "x", NULL), INVALID, "`worker`");
    FAILS(fedmat_worker_metrics(NULL, &text), INVALID, "`worker`");
    FAILS(fedmat_session_new(site, NULL, 1, &session), INVALID, "`sites`");
    FAILS(fedmat_session_run(NULL, "x = 1", NULL, 0, &results), INVALID, "`session`");
    REQUIRE(!fedmat_identity_id(NULL) && !fedmat_worker_address(NULL) && !fedmat_results_printed(NULL));
    fedmat_worker_stop(NULL, true), fedmat_builder_free(NULL), fedmat_dataset_free(NULL), fedmat_text_free(NULL);
}

int main(void) {
    for (int row = 0; row < 40; row++) cells[row] = row, counts[row] = row % 4;
    OK(fedmat_identity_new(NULL, &site));
    OK(fedmat_identity_new(NULL, &analyst));
    bad_arguments();

    const char *id = fedmat_identity_id(analyst), *sources[] = {"lazy", "broken"}, *hidden = "x";
    FedmatBuilder *builder;
    FedmatDataset *table;
    OK(fedmat_builder_new(site, "{\"device\": \"cpu\", \"limits\": {\"memory\": \"64MiB\"}}", &builder));
    FAILS(fedmat_builder_operation(builder, "f", "mean", 1, 1, 1, fail, NULL), INVALID, "per_record");
    FAILS(fedmat_builder_source(builder, sources, 2, NULL, NULL), INVALID, "`load`");
    OK(fedmat_builder_operation(builder, "fail", "sum", 1, 1, 1, fail, NULL));
    OK(fedmat_builder_source(builder, sources, 2, load, NULL));
    OK(fedmat_builder_on_audit(builder, audit, NULL));
    OK(fedmat_worker_start(builder, &worker));
    FAILS(evaluate("lazy", "sum(X)", 0), CONNECTION, "does not admit");
    FAILS(fedmat_worker_grant(worker, "me", "*", NULL, NULL, 0), INVALID, "not an id");
    FAILS(fedmat_worker_grant(worker, id, "*", "all", NULL, 0), INVALID, "`summaries`");
    OK(fedmat_worker_grant(worker, id, "*", NULL, NULL, 0));
    FAILS(evaluate("lazy", "sum(X)", 0), REFUSED, "`private`");

    OK(fedmat_worker_grant(worker, id, "*", "summaries", NULL, 0));
    OK(evaluate("lazy", "sum(X)", 780));
    FAILS(evaluate("broken", "sum(X)", 0), DATA, "cannot load");
    FAILS(evaluate("lazy", "sum(siteCall('fail', X))", 0), SCRIPT, "returned 42");
    FAILS(evaluate("lazy", "sum(X", 0), SCRIPT, "expected");
    for (int batches = 1; batches <= 2; batches++) {
        OK(table_of(batches, &table));
        OK(fedmat_worker_serve(worker, "table", table));
        OK(evaluate("table", "sum(X)", batches * 840));
    }
    OK(fedmat_worker_grant(worker, id, "table", "summaries", &hidden, 1));
    OK(evaluate("table", "sum(X)", 120));
    OK(fedmat_worker_serve(worker, "table", NULL));
    FAILS(evaluate("table", "sum(X)", 0), DATA, "no dataset");

    char *metrics;
    OK(fedmat_worker_metrics(worker, &metrics));
    REQUIRE(strstr(metrics, "\"releases\":4"));
    fedmat_text_free(metrics);
    is_audit_broken = 1;
    REQUIRE(evaluate("lazy", "sum(X)", 780) != FEDMAT_STATUS_OK);
    OK(fedmat_worker_revoke(worker, id, NULL));
    FAILS(evaluate("lazy", "sum(X)", 0), CONNECTION, "does not admit");

    fedmat_worker_stop(worker, false);
    REQUIRE(releases == 4);
    fedmat_identity_free(analyst);
    fedmat_identity_free(site);
    return 0;
}
