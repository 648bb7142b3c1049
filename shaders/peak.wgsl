// The two roofs. COMPUTE is nothing but multiply-adds, in chains that do not wait for each other, and READ is nothing
// but loads, which do not either.

fn run(workgroup: u32, thread: u32) {
#for chain CHAINS
    var sum_$chain = real(thread + $chainu);
#end
    for (var step = 0u; step < p.steps; step++) {
#if READ
#for chain CHAINS
        sum_$chain += source(((workgroup * p.steps + step) * CHAINS + $chainu) * THREADS + thread, 0u);
#end
#else
#for repeat REPEATS
#for chain CHAINS
        sum_$chain = fma(sum_$chain, p.factor, p.factor);
#end
#end
#end
    }
    var total = ZERO;
#for chain CHAINS
    total += sum_$chain;
#end
    set_result(workgroup, thread, total);
}
