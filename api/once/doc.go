// Package once makes a function safe to retry.
//
//	paid, err := once.Do(ctx, store, once.Op{Key: key, Input: order}, charge)
//
// [Do] claims the key, runs the function and stores its result. A duplicate call gets that result
// without running the function. If the store cannot be reached, the function does not run at all.
//
// What the function returns decides what a retry may do:
//
//	nil             the value is stored and replayed
//	Final(err)      the failure is stored and replayed, and the step is freed
//	DidNotRun(err)  the key is released, so a retry runs
//	Transient(err)  as DidNotRun, and Do itself retries, up to Op.Retries times
//	anything else   the key is in doubt, as it is after a panic or a crash
//
// A key in doubt does not run again until a [Reconcile] function, a [Worker] or an operator has found
// out what happened. Work that is safe to repeat can set [Op.Rerun] instead.
package once
