//go:build !linux

package env

import "github.com/cockroachdb/pebble/v2/vfs"

// files is the real file system.
var files = vfs.Default
