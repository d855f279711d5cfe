package api

// grantOnce leaves each grant with the first operation of a batch that got it.
//
// The rules take a claim or mark that repeats a key and an attempt for a resend,
// and answer it with the same grant. Two operations of one batch are not resends
// of each other, and their caller would run the effect for both. So the later
// one gets the outcome that it would have had under an attempt of its own. The
// repeat has changed nothing in the store, so only its answer needs correcting.
func grantOnce(results []Result) {
	type grant struct {
		namespace string
		token     Token
	}
	given := map[grant]bool{}
	for i := range results {
		r := &results[i]
		g := grant{r.Record.Namespace, r.Record.Token}
		switch {
		case r.Outcome != Claimed:
		case !given[g]:
			given[g] = true
		case r.Record.State == StateCommitted:
			r.Outcome = Replay
		default:
			r.Outcome = InProgress
		}
	}
}
