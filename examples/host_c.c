// A host in C: it serves its own buffer with an operation of its own, runs a job against that, and checks the result.
//
//     cargo build --release -p fedmat-capi
//     cc -Wall -Werror -Icapi/include examples/host_c.c -Ltarget/release -lfedmat_capi -lm -o host_c
//     LD_LIBRARY_PATH=target/release ./host_c

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "fedmat.h"

enum { ROWS = 1000, COLS = 2 };

static void check(FedmatStatus status) {
    if (status != FEDMAT_STATUS_OK) {
        fprintf(stderr, "%s\n", fedmat_last_error());
        exit(1);
    }
}

static int body_mass_index(void *context, const FedmatMatrix *inputs, double *result, size_t rows, size_t cols) {
    (void)context, (void)cols;
    for (size_t row = 0; row < rows; row++) {
        const double *record = inputs[0].values + row * inputs[0].cols;
        result[row] = record[0] / (record[1] * record[1]);
    }
    return 0;
}

static int print_event(void *context, const char *event) {
    return fprintf((FILE *)context, "audit: %s\n", event) < 0;
}

int main(void) {
    double *patients = (double *)malloc(ROWS * COLS * sizeof(double)), expected = 0;
    for (int row = 0; row < ROWS; row++) {
        double weight = 50 + row % 47, height = 1.5 + row % 41 / 100.0;
        patients[row * COLS] = weight;
        patients[row * COLS + 1] = height;
        expected += weight / (height * height) / ROWS;
    }

    FedmatIdentity *site, *analyst;
    check(fedmat_identity_new(NULL, &site));
    check(fedmat_identity_new(NULL, &analyst));

    FedmatBuilder *builder;
    FedmatWorker *worker;
    check(fedmat_builder_new(site, "{\"device\": \"cpu\"}", &builder));
    check(fedmat_builder_operation(builder, "bmi", "per_record", 1, FEDMAT_AS_INPUT, 1, body_mass_index, NULL));
    check(fedmat_builder_on_audit(builder, print_event, stdout));
    check(fedmat_worker_start(builder, &worker));

    // The worker reads the buffer where it lies, and calls `free` when it has done with it.
    const char *names[] = {"weight", "height"};
    FedmatDataset *dataset;
    check(fedmat_dataset_from_buffer(patients, ROWS * COLS, ROWS, COLS, names, free, patients, &dataset));
    check(fedmat_worker_serve(worker, "patients", dataset));
    check(fedmat_worker_grant(worker, fedmat_identity_id(analyst), "patients", "summaries", NULL, 0));

    // An analyst would usually be on another machine.
    FedmatSite clinic = {"clinic", fedmat_worker_address(worker), fedmat_identity_id(site)};
    const char *script = "X = federated(addresses=list('clinic/patients')); average = mean(siteCall('bmi', X))";
    const char *outputs[] = {"average"};
    FedmatSession *session;
    FedmatResults *results;
    FedmatMatrix average;
    check(fedmat_session_new(analyst, &clinic, 1, &session));
    check(fedmat_session_run(session, script, outputs, 1, &results));
    check(fedmat_results_matrix(results, 0, &average));
    printf("mean body mass index: %.4f\n", average.values[0]);
    int is_right = fabs(average.values[0] - expected) < 1e-9;

    fedmat_results_free(results);
    fedmat_session_free(session);
    fedmat_worker_stop(worker, true);
    fedmat_identity_free(analyst);
    fedmat_identity_free(site);
    return is_right ? 0 : 1;
}
