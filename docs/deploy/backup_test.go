//go:build linux

package deploy_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/testing/testkit"
)

// backupFiles lists the volume of the backups, and returns the directory of the store in values.yaml.
func (o *operator) backupFiles(t *testing.T) (dir string, files []string) {
	volume, err := o.claimed("store", "onceward-backups")
	must(t, err)
	files, err = filepath.Glob(volume + "/*/*.backup")
	must(t, err)
	return filepath.Join(volume, o.shell(t, `printf %s "$cluster"`)), files
}

// wantFailedBackup runs a job that must fail with the message, and leave the backups as they are.
func (o *operator) wantFailedBackup(t *testing.T, job, message string) {
	_, before := o.backupFiles(t)
	// The command would ask a store that it refuses again and again, for half a minute.
	o.shell(t, "kubectl create job "+job+` --from cronjob/onceward-backup --dry-run=client -o json |
		sed 's/"--cluster=/"--timeout=3s", &/' | kubectl create -f -`)
	var failed []pod
	testkit.Eventually(t, job+" has failed", func() bool {
		failed = o.pods(t, "store", "job-name="+job+"&fieldSelector=status.phase=Failed")
		return len(failed) > 0
	})
	run(t, "kubectl", "delete", "job", job)
	log := read(t, filepath.Join("pods", failed[0].Metadata.UID, "log"))
	if _, after := o.backupFiles(t); !strings.Contains(log, message) || fmt.Sprint(after) != fmt.Sprint(before) {
		t.Errorf("the backups were %q, and are %q; the log should have %q:\n%s", before, after, message, log)
	}
}

func (o *operator) backUp(t *testing.T) {
	o.next(t, "first-backup")
	dir, first := o.backupFiles(t)
	for day := range 30 {
		write(t, filepath.Join(dir, time.Date(2001, 1, 1+day, 0, 0, 0, 0, time.UTC).Format("20060102T150405Z.backup")), "")
	}
	ofAnotherStore := write(t, filepath.Join(dir, "../0123/20000101T000000Z.backup"), "")

	o.beforeStart.Store(new(func(container string) {
		if files, _ := filepath.Glob(dir + "/*.backup"); container == "backup" && len(files) != 24 {
			t.Errorf("%d backups take up room when the next one begins", len(files))
		}
	}))
	defer o.beforeStart.Store(nil)
	o.shell(t, "kubectl create job pruning --from cronjob/onceward-backup; finish pruning")
	_, files := o.backupFiles(t)
	kept := strings.Join(files, " ")
	if len(files) != 24+1 || !strings.Contains(kept, ofAnotherStore) || !strings.Contains(kept, first[0]) || strings.Contains(kept, "20010108") {
		t.Errorf("the job has kept %s", kept)
	}

	o.beforeStart.Store(new(func(container string) {
		if container == "check" {
			_ = os.Truncate(filepath.Join(dir, "unverified/new.backup"), 100)
		}
	}))
	o.wantFailedBackup(t, "damaged", "cut short")
}

func (o *operator) recoverFromASurvivor(t *testing.T) {
	// The job is refused while the node still runs, and that must stop the commands that follow it.
	if out := o.shell(t, "kubectl apply -f deploy/recover.yaml; finish onceward-recover || kubectl delete job onceward-recover --output name"); !strings.HasSuffix(out, "job.batch/onceward-recover\n") {
		t.Fatalf("a volume that is in use was recovered: %s", out)
	}
	o.next(t, "recover.yaml")
	o.wantPaused(t)
	o.shell(t, "store resume")
}

func (o *operator) wantPaused(t *testing.T) {
	t.Helper()
	if out := o.shell(t, "store lookup before-backup --namespace payments --field state; store claim new 2>&1 || true"); !strings.HasPrefix(out, "committed") || !strings.Contains(out, "paused") {
		t.Errorf("the store answered %s", out)
	}
}

// loseAllVolumes checks that the nodes do not start an empty store on the new volumes that Kubernetes makes.
func (o *operator) loseAllVolumes(t *testing.T) {
	// The cordon keeps a new pod from meeting an old one that has yet to stop.
	o.shell(t, "kubectl cordon a1 a2 a3 b1 c1")
	o.deletePods(t, "pvc,pod -l app.kubernetes.io/instance=onceward")
	o.shell(t, "kubectl uncordon a1 a2 a3 b1 c1")
	testkit.Eventually(t, "every node waits for a restore", func() bool {
		return strings.Count(o.shell(t, "store status 2>&1 || true"), "--no-bootstrap") == 3
	})
}

func (o *operator) restore(t *testing.T) {
	o.next(t, "restore.yaml")
	o.wantPaused(t)
	o.next(t, "store resume")
	o.wantFailedBackup(t, "another-store", "knows nothing of that one's keys")
}
