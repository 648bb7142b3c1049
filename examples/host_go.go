// A host in Go: it serves a matrix, runs a job against it, and checks the result.
//
//	cargo build --release -p fedmat-capi
//	export CGO_CFLAGS=-I$PWD/capi/include CGO_LDFLAGS=-L$PWD/target/release LD_LIBRARY_PATH=target/release
//	go run examples/host_go.go
package main

// #cgo LDFLAGS: -lfedmat_capi
// #include <stdlib.h>
// #include "fedmat.h"
import "C"

import (
	"fmt"
	"log"
	"runtime"
	"unsafe"
)

const rows, cols = 1000, 2

func check[Status ~uint32](status Status) {
	if status != C.FEDMAT_STATUS_OK {
		log.Fatal(C.GoString(C.fedmat_last_error()))
	}
}

func main() {
	// The last error belongs to the thread that made the call.
	runtime.LockOSThread()

	// C may not keep a pointer into Go's own memory.
	buffer := C.malloc(rows * cols * 8)
	cells, expected := unsafe.Slice((*float64)(buffer), rows*cols), [cols]float64{}
	for at := range cells {
		cells[at] = float64(at % 97)
		expected[at%cols] += cells[at]
	}

	var site, analyst *C.FedmatIdentity
	check(C.fedmat_identity_new(nil, &site))
	defer C.fedmat_identity_free(site)
	check(C.fedmat_identity_new(nil, &analyst))
	defer C.fedmat_identity_free(analyst)

	var builder *C.FedmatBuilder
	var worker *C.FedmatWorker
	var dataset *C.FedmatDataset
	check(C.fedmat_builder_new(site, nil, &builder))
	check(C.fedmat_worker_start(builder, &worker))
	defer C.fedmat_worker_stop(worker, true)
	check(C.fedmat_dataset_from_buffer((*C.double)(buffer), rows*cols, rows, cols, nil, C.FedmatRelease(C.free), buffer, &dataset))
	name := C.CString("readings")
	check(C.fedmat_worker_serve(worker, name, dataset))
	check(C.fedmat_worker_grant(worker, C.fedmat_identity_id(analyst), name, C.CString("summaries"), nil, 0))

	var session *C.FedmatSession
	var results *C.FedmatResults
	var totals C.FedmatMatrix
	plant := C.FedmatSite{C.CString("plant"), C.fedmat_worker_address(worker), C.fedmat_identity_id(site)}
	check(C.fedmat_session_new(analyst, &plant, 1, &session))
	defer C.fedmat_session_free(session)
	script, output := C.CString("totals = colSums(federated(addresses=list('plant/readings')))"), C.CString("totals")
	check(C.fedmat_session_run(session, script, &output, 1, &results))
	defer C.fedmat_results_free(results)
	check(C.fedmat_results_matrix(results, 0, &totals))

	found := *(*[cols]float64)(unsafe.Pointer(totals.values))
	fmt.Println("totals:", found)
	if found != expected {
		log.Fatalf("expected %v", expected)
	}
}
