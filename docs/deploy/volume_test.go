//go:build linux

package deploy_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
)

type volume struct {
	Name                  string
	PersistentVolumeClaim *struct{ ClaimName string }
	Secret                *struct {
		SecretName  string
		DefaultMode fs.FileMode
		Items       []struct{ Key, Path string }
	}
}

func (k *kubelet) readSecrets() error {
	var list struct {
		Items []struct {
			Metadata metadata
			Data     map[string][]byte
		}
	}
	err := k.call(http.MethodGet, "/api/v1/secrets?fieldSelector=type=Opaque", nil, &list)
	secrets := map[string]map[string][]byte{}
	for _, secret := range list.Items {
		secrets[secret.Metadata.Namespace+"/"+secret.Metadata.Name] = secret.Data
	}
	k.secrets.Store(&secrets)
	return err
}

func (k *kubelet) secret(namespace, name string) map[string][]byte {
	return (*k.secrets.Load())[namespace+"/"+name]
}

// claimed returns the directory of the volume that a claim is bound to.
func (k *kubelet) claimed(namespace, name string) (string, error) {
	var claim struct{ Spec struct{ VolumeName string } }
	err := k.call(http.MethodGet, "/api/v1/namespaces/"+namespace+"/persistentvolumeclaims/"+name, nil, &claim)
	return filepath.Join(k.dir, claim.Spec.VolumeName), err
}

// prepareVolumes returns the directory of each volume, by name.
func (p *podRun) prepareVolumes() (map[string]string, error) {
	dirs := map[string]string{}
	for _, v := range p.Spec.Volumes {
		dirs[v.Name] = filepath.Join(p.dir, v.Name)
		if v.PersistentVolumeClaim == nil {
			if err := os.MkdirAll(dirs[v.Name], 0o755); err != nil {
				return nil, err
			}
			continue
		}
		dir, err := p.claimed(p.Metadata.Namespace, v.PersistentVolumeClaim.ClaimName)
		if group := p.Spec.SecurityContext.FSGroup; err == nil && group != 0 {
			err = errors.Join(os.Chown(dir, 0, group), os.Chmod(dir, 0o775|fs.ModeSetgid))
		}
		if err != nil {
			return nil, err
		}
		dirs[v.Name] = dir
	}
	return dirs, p.writeSecrets()
}

// writeSecrets lays each Secret out as a kubelet does. The files belong to root. Each is a link through
// ..data, which is itself a link to the current version, so that they all change at once.
func (p *podRun) writeSecrets() (err error) {
	for _, v := range p.Spec.Volumes {
		if v.Secret == nil {
			continue
		}
		files := p.secret(p.Metadata.Namespace, v.Secret.SecretName)
		if all := files; v.Secret.Items != nil {
			files = map[string][]byte{}
			for _, item := range v.Secret.Items {
				files[item.Path] = all[item.Key]
			}
		}
		dir, version := filepath.Join(p.dir, v.Name), fmt.Sprintf("..%x", sha256.Sum256(fmt.Append(nil, files)))
		if os.Mkdir(filepath.Join(dir, version), 0o755) != nil {
			continue // It has not changed.
		}
		for name, data := range files {
			path := filepath.Join(dir, version, name)
			err = errors.Join(err, os.WriteFile(path, data, v.Secret.DefaultMode), os.Chown(path, 0, p.Spec.SecurityContext.FSGroup))
			_ = os.Symlink("..data/"+name, filepath.Join(dir, name)) // It may exist.
		}
		err = errors.Join(err, os.Symlink(version, dir+"/..new"), os.Rename(dir+"/..new", dir+"/..data"))
	}
	return err
}
