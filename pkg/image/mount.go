package image

import (
	"bytes"
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"slipway/pkg/contract"
	"slipway/pkg/tree"
)

// Mount returns an image with its files, which can be read until Close. ref is a name or an ID.
// A short name is looked for in the store and then pulled from docker.io. arch, by default this
// machine's, chooses from a manifest list; any other image is returned whatever its architecture.
func (s *Store) Mount(ctx context.Context, ref, arch string) (*contract.Image, error) {
	img, err := s.trusted(ctx, ref, arch)
	if err != nil {
		return nil, err
	}
	mounted, err := s.describe(ref, img.ID())
	if err != nil {
		return nil, err
	}
	dir, err := s.mount(img)
	if err != nil || dir == "" {
		return mounted, err
	}
	mounted.Files, err = s.scan(img.ID(), dir)
	if errors.Is(err, tree.ErrLeaves) {
		return nil, fmt.Errorf("%s: %w\nEvery file of a cluster image goes to the hosts. If it is built FROM a distribution, "+
			"end its Kubefile with a stage FROM scratch that takes only what they need, with COPY --from", ref, err)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", ref, err)
	}
	return mounted, nil
}

// describe returns an image without its files.
func (s *Store) describe(ref, id string) (*contract.Image, error) {
	config, err := s.config(id)
	if err != nil {
		return nil, err
	}
	return &contract.Image{
		Ref: ref, ID: "sha256:" + id, Arch: config.Architecture, Labels: config.Config.Labels,
		Env: envMap(config.Config.Env), Entrypoint: config.Config.Entrypoint, Cmd: config.Config.Cmd,
	}, nil
}

// envMap leaves out PATH, which is the builder's and would hide the host's.
func envMap(pairs []string) map[string]string {
	env := map[string]string{}
	for _, pair := range pairs {
		if name, value, ok := strings.Cut(pair, "="); ok && name != "PATH" {
			env[name] = value
		}
	}
	return env
}

func (s *Store) rawConfig(id string) ([]byte, error) {
	raw, err := s.store.ImageBigData(id, "sha256:"+id)
	if err != nil {
		return nil, fmt.Errorf("read the configuration of image %.12s: %w", id, err)
	}
	if string(tree.Sum(raw)) != id {
		return nil, fmt.Errorf("the configuration of image %.12s was altered in the store: remove the image and fetch it again", id)
	}
	return raw, nil
}

func (s *Store) config(id string) (config v1.Image, err error) {
	raw, err := s.rawConfig(id)
	if err == nil {
		err = json.Unmarshal(raw, &config)
	}
	return config, err
}

// mount returns the image's folder, or "" if it has no layers.
func (s *Store) mount(img found) (string, error) {
	if img.TopLayer() == "" {
		return "", nil
	}
	inUse, err := s.useLock(img.ID())
	if err != nil {
		return "", err
	}
	if err := inUse.RLock(); err != nil {
		return "", err
	}
	dir, err := s.store.MountImage(img.ID(), nil, "")
	if err != nil {
		return "", errors.Join(fmt.Errorf("mount image %.12s: %w", img.ID(), err), inUse.Close())
	}
	s.onClose(func() error {
		_, err := s.store.UnmountImage(img.ID(), false)
		return errors.Join(err, inUse.Close())
	})
	return dir, nil
}

// useLock is shared by the processes that read an image. The store's own count of mounts
// cannot serve, since a killed process leaves it raised.
func (s *Store) useLock(id string) (*flock.Flock, error) {
	dir := filepath.Join(s.store.RunRoot(), "slipway-in-use")
	return flock.New(filepath.Join(dir, id)), os.MkdirAll(dir, 0o700)
}

func (s *Store) treeCache(id string) string {
	return filepath.Join(s.options.Home.Cache("trees-v1"), id)
}

// scan lists an image's files. An ID fixes the content, so that is only done once.
func (s *Store) scan(id, dir string) (tree.Tree, error) {
	var files tree.Tree
	cache := s.treeCache(id)
	if saved, err := os.ReadFile(cache); err == nil && gob.NewDecoder(bytes.NewReader(saved)).Decode(&files) == nil {
		for i, f := range files {
			if f.Mode.IsRegular() {
				files[i].Source = filepath.Join(dir, f.Path)
			}
		}
		return files, nil
	}
	files, err := tree.Scan(dir)
	if err != nil {
		return nil, err
	}
	var saved bytes.Buffer
	if err := errors.Join(gob.NewEncoder(&saved).Encode(files), os.MkdirAll(filepath.Dir(cache), 0o700)); err != nil {
		return nil, err
	}
	return files, renameio.WriteFile(cache, saved.Bytes(), 0o600)
}
