package datadir

import (
	"bytes"
	"reflect"
	"testing"
)

var member = Identity{Format: format, Mode: Cluster, NodeID: "a1", ClusterID: "c1", Name: "n1", InitialVoters: map[string]string{"n1": "a1"}, LogStore: "bolt"}

func TestNoChangedBitMakesAnotherIdentity(t *testing.T) {
	sound := member.encode()
	if got, err := decodeIdentity(bytes.ReplaceAll(sound, []byte("\n"), []byte("\r\n"))); err != nil || !reflect.DeepEqual(got, member) {
		t.Fatalf("got %+v, %v", got, err)
	}
	for bit := range 8 * len(sound) {
		damaged := bytes.Clone(sound)
		damaged[bit/8] ^= 1 << (bit % 8)
		if got, err := decodeIdentity(damaged); err == nil && !reflect.DeepEqual(got, member) {
			t.Errorf("%s is read as %+v", damaged, got)
		}
	}
}
