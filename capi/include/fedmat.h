// fedmat's C interface. cbindgen makes this file from capi/src. docs/c-api.md is its manual.
//
// Errors. A function that can fail returns a status, and fedmat_last_error() then says why. It sets
// its `out` handle to NULL unless it succeeds. No function unwinds, and no callback may.
//
// Pointers. Each must be valid for what its type and count say, and text is UTF-8 that ends in a
// zero. NULL is an error unless the function gives it a meaning, but every _free and _stop takes it.
//
// Ownership. fedmat copies what it keeps of the arguments, but for callbacks' contexts and a
// dataset's buffer. A handle that a function "takes" is gone afterwards, even if the call fails.
// Text and cells that a function returns belong to the handle that they come from.
//
// Threads. Any thread may use a worker, a session, an identity or results, also at once. Callbacks
// run on the worker's own threads, perhaps several at once, and must not call that worker.

#ifndef FEDMAT_H
#define FEDMAT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct ArrowArrayStream;

// In place of a number of rows or columns: as many as the first input has.
#define FEDMAT_AS_INPUT 0

// How a call ended.
typedef enum FedmatStatus {
  FEDMAT_STATUS_OK = 0,
  // An argument or a setting is not valid.
  FEDMAT_STATUS_INVALID = 1,
  // A dataset, folder or key is missing or cannot be read.
  FEDMAT_STATUS_DATA = 2,
  // A site's release policy forbids it.
  FEDMAT_STATUS_REFUSED = 3,
  // It is past a limit, such as that on memory.
  FEDMAT_STATUS_LIMIT = 4,
  // A port cannot be opened, or a site cannot be reached.
  FEDMAT_STATUS_CONNECTION = 5,
  // A script is not valid, or failed.
  FEDMAT_STATUS_SCRIPT = 6,
  // fedmat has a fault.
  FEDMAT_STATUS_INTERNAL = 7,
} FedmatStatus;

// A worker that has not started. One thread at a time may use it.
typedef struct FedmatBuilder FedmatBuilder;

// A matrix or table whose rows are records, on its way to a worker.
typedef struct FedmatDataset FedmatDataset;

// A private key, which a worker or an analyst proves.
typedef struct FedmatIdentity FedmatIdentity;

// What a script left and printed.
typedef struct FedmatResults FedmatResults;

// An analyst's links to some sites, which are made when a script needs them.
typedef struct FedmatSession FedmatSession;

// Serves data from threads of its own.
typedef struct FedmatWorker FedmatWorker;

// Gives a new dataset for `name`, which the worker takes, or NULL if that fails. It may block.
typedef struct FedmatDataset *(*FedmatLoad)(void *context, const char *name);

// Hears an audit event, as a JSON object, before it takes effect. Unless it returns 0, the event
// does not happen. The text lasts for the call.
typedef int (*FedmatAudit)(void *context, const char *event);

// Cells that lie row by row.
typedef struct FedmatMatrix {
  const double *values;
  size_t rows;
  size_t cols;
} FedmatMatrix;

// Computes an operation into `result`, which starts as `rows` x `cols` zeros, and returns 0. The
// analyst sees any other code. The inputs last for the call.
typedef int (*FedmatCompute)(void *context,
                             const struct FedmatMatrix *inputs,
                             double *result,
                             size_t rows,
                             size_t cols);

// Hears that fedmat has done with a buffer. It can run on any thread, the caller's too.
typedef void (*FedmatRelease)(void *context);

// A site as an analyst knows it.
typedef struct FedmatSite {
  // What scripts call it.
  const char *name;
  // HOST:PORT, or its relay's URL.
  const char *address;
  // The id that it must prove.
  const char *id;
} FedmatSite;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Why this thread's last failed call failed. The text lasts until its next failure.
const char *fedmat_last_error(void);

// The start of a worker that proves `identity`. `settings` is NULL, or a JSON object with any of
// listen, join, relay, data, output, audit_log, ledger, budget, device, gpu, threads, limits and
// thresholds. By default it takes a free port on loopback.
enum FedmatStatus fedmat_builder_new(const struct FedmatIdentity *identity,
                                     const char *settings,
                                     struct FedmatBuilder **out);

// For a builder that was never started.
void fedmat_builder_free(struct FedmatBuilder *builder);

// Has `load` called each time that an analyst with a grant opens one of the `names`.
enum FedmatStatus fedmat_builder_source(struct FedmatBuilder *builder,
                                        const char *const *names,
                                        size_t count,
                                        FedmatLoad load,
                                        void *context);

// Has `hear` called with each audit event.
enum FedmatStatus fedmat_builder_on_audit(struct FedmatBuilder *builder,
                                          FedmatAudit hear,
                                          void *context);

// Adds an operation on so many `inputs`, which a script calls as siteCall(name, X, ...).
//
// `release_class` is "per_record", "positional" or "sum", and the worker takes it on trust. Only
// a sum may have other `rows` than FEDMAT_AS_INPUT.
enum FedmatStatus fedmat_builder_operation(struct FedmatBuilder *builder,
                                           const char *name,
                                           const char *release_class,
                                           size_t inputs,
                                           size_t rows,
                                           size_t cols,
                                           FedmatCompute compute,
                                           void *context);

// A matrix over `count` values that lie row by row, without a copy. `names` is NULL, or names each
// column.
//
// The values must stay unchanged until `release` is called, which happens once, and also if this
// call fails. With NULL for `release`, keep them until the worker has stopped.
enum FedmatStatus fedmat_dataset_from_buffer(const double *values,
                                             size_t count,
                                             size_t rows,
                                             size_t cols,
                                             const char *const *names,
                                             FedmatRelease release,
                                             void *context,
                                             struct FedmatDataset **out);

// The table in a stream of Arrow's C interface. It takes the stream, and reads it to its end.
//
// With a single batch, float64 columns that have no nulls are not copied. The batch's release
// callback then runs when fedmat has done with them, on any thread.
enum FedmatStatus fedmat_dataset_from_arrow(struct ArrowArrayStream *stream,
                                            struct FedmatDataset **out);

// For a dataset that no worker has taken.
void fedmat_dataset_free(struct FedmatDataset *dataset);

// The key in the folder `home`, which is made at first use. A worker with it keeps its privacy
// ledger there too. With NULL it is a new key that is stored nowhere.
enum FedmatStatus fedmat_identity_new(const char *home, struct FedmatIdentity **out);

// The id to give to peers, or NULL for NULL.
const char *fedmat_identity_id(const struct FedmatIdentity *identity);

// Workers and sessions that have the key keep it.
void fedmat_identity_free(struct FedmatIdentity *identity);

// A session in which `identity` uses these sites.
enum FedmatStatus fedmat_session_new(const struct FedmatIdentity *identity,
                                     const struct FedmatSite *sites,
                                     size_t count,
                                     struct FedmatSession **out);

// Ends its connections.
void fedmat_session_free(struct FedmatSession *session);

// Runs the DML in `script`, and brings the variables that `outputs` names here. Each must be a
// matrix or a number.
enum FedmatStatus fedmat_session_run(const struct FedmatSession *session,
                                     const char *script,
                                     const char *const *outputs,
                                     size_t count,
                                     struct FedmatResults **out);

// The output with this `index`, from 0. A number is 1 x 1.
enum FedmatStatus fedmat_results_matrix(const struct FedmatResults *results,
                                        size_t index,
                                        struct FedmatMatrix *out);

// What the script printed, or NULL for NULL.
const char *fedmat_results_printed(const struct FedmatResults *results);

// The script's warnings, one a line, or NULL for NULL.
const char *fedmat_results_warnings(const struct FedmatResults *results);

// Their cells and text end with them.
void fedmat_results_free(struct FedmatResults *results);

// Takes `builder`, and starts its worker. That admits nobody until fedmat_worker_grant says so.
enum FedmatStatus fedmat_worker_start(struct FedmatBuilder *builder, struct FedmatWorker **out);

// Where an analyst on this machine reaches it, or NULL if it only dials analysts.
const char *fedmat_worker_address(const struct FedmatWorker *worker);

// Takes `dataset` and serves it, in place of any with this name. NULL only removes that one. Runs
// that have the old one open keep it.
enum FedmatStatus fedmat_worker_serve(const struct FedmatWorker *worker,
                                      const char *name,
                                      struct FedmatDataset *dataset);

// Lets the analyst with this id use `dataset`, or all with "*", without the `hidden` columns. It
// replaces their earlier grant for it. `level` is "private", "summaries" or "rows", and NULL is
// "private".
enum FedmatStatus fedmat_worker_grant(const struct FedmatWorker *worker,
                                      const char *analyst,
                                      const char *dataset,
                                      const char *level,
                                      const char *const *hidden,
                                      size_t hidden_count);

// Withdraws the grant that named `dataset`, or with NULL all of this analyst's. Work that relied on
// it ends at once.
enum FedmatStatus fedmat_worker_revoke(const struct FedmatWorker *worker,
                                       const char *analyst,
                                       const char *dataset);

// The metrics as a JSON object, which the caller frees with fedmat_text_free.
enum FedmatStatus fedmat_worker_metrics(const struct FedmatWorker *worker, char **out);

// For the text of fedmat_worker_metrics.
void fedmat_text_free(char *text);

// Takes `worker` and stops it. With `drain`, runs get up to 30 seconds to finish. When this
// returns, no callback is running or will run, and every buffer is released.
void fedmat_worker_stop(struct FedmatWorker *worker, bool drain);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* FEDMAT_H */
