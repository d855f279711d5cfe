// Package once makes a function safe to retry.
//
//	paid, err := once.Do(ctx, store, once.Op{Key: key, Input: order}, charge)
//
// [Do] claims the key, runs the function and stores its result. A duplicate
// gets that result and runs nothing. If the store cannot be reached, nothing
// runs either.
//
// What the function returns decides what a retry may do:
//
//	nil             the value is stored and replayed
//	Final(err)      the failure is stored and replayed; the step is freed
//	DidNotRun(err)  the key is released, so a retry runs
//	Transient(err)  as DidNotRun, and Do itself retries, up to Op.Retries times
//	anything else   the key is in doubt, as after a panic or a crash
//
// A key in doubt does not run again until it is settled: by [Reconcile], by an
// operator, or, for work that is safe to repeat, by [Op.Rerun].
package once
