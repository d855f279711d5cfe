package pipeline

import (
	"slices"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/proto/clock"
	"github.com/onceward/onceward/internal/proto/wire"
)

// No task is carried out here, so each namespace always has an event that is due, as a busy one does.
func TestNamespacesTakeTurnsToHaveTheirHistoryTrimmed(t *testing.T) {
	withMassExpiry(t, func(t *testing.T, e *massExpiry) {
		for _, namespace := range []string{"a", "b"} {
			if _, err := e.Execute(t.Context(), []api.Op{api.Seal{Namespace: namespace, Key: "k", TTL: time.Hour}}); err != nil {
				t.Fatal(err)
			}
		}
		var trimmed []string
		for c := (&chores{Pipeline: e.Pipeline}); len(trimmed) < 4; {
			tasks, err := c.due(clock.Of(time.Now().Add(2 * api.DefaultKeepHistory)))
			if err != nil || len(tasks) == 0 || tasks[len(tasks)-1].Kind != wire.Task_TRIM {
				t.Fatalf("got %v, %v", tasks, err)
			}
			trimmed = append(trimmed, tasks[len(tasks)-1].Namespace)
		}
		if !slices.Equal(trimmed, []string{"a", "b", "a", "b"}) {
			t.Errorf("the turns were %v", trimmed)
		}
	})
}
