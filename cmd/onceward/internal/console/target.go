package console

import (
	"bytes"
	"context"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/onceward/onceward/api"
)

// Target is the store that a console shows.
type Target struct {
	Store *api.Store // It may call any node.
	nodes []node
}

// node is how to ask one node about itself.
type node struct {
	address string
	store   *api.Store
	metrics func(context.Context) (families, error)
}

type families = map[string]*dto.MetricFamily

// AddServer adds a node, with a client that calls no other.
func (t *Target) AddServer(address string, client *api.Store) {
	t.nodes = append(t.nodes, node{address, client, func(ctx context.Context) (families, error) {
		text, err := client.Admin().Metrics(ctx)
		if err != nil {
			return nil, err
		}
		parser := expfmt.NewTextParser(model.UTF8Validation)
		return parser.TextToMetricFamilies(bytes.NewReader(text))
	}})
}

// OfDirectory returns the target for a store in dir. The registry stays empty while another process runs that store.
func OfDirectory(dir string, store *api.Store, registry prometheus.Gatherer) Target {
	return Target{store, []node{{dir, store, func(context.Context) (families, error) {
		all, err := registry.Gather()
		byName := families{}
		for _, f := range all {
			byName[f.GetName()] = f
		}
		return byName, err
	}}}}
}
