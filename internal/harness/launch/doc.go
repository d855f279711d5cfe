// Package launch builds onceward and runs servers as child processes on loopback. The benchmarks,
// jepsen-lite and the tests all start their processes with it.
//
// It has three levels, and a caller may use any of them:
//
//   - A [Process] is one run of any program, with its output in a log file.
//   - A [Spec] has the name, ports, directory and flags of one onceward node. [Layout] makes the
//     specs of a cluster.
//   - A [Cluster] is three nodes that can be stopped, started again and waited for.
//
// On Linux a process ends when this program does, even if this program is killed. By default it
// also has a process group of its own, so Ctrl-C at the terminal reaches only this program, which
// can still use its servers while it cleans up.
//
// The command `onceward bench --local` uses this package, so it must not import package testing.
package launch
