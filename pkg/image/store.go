// Package image builds, moves and mounts cluster images, in the store that buildah and podman also use.
package image

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	"go.podman.io/common/libimage"
	istorage "go.podman.io/image/v5/storage"
	"go.podman.io/image/v5/types"
	"go.podman.io/storage"
	"go.podman.io/storage/pkg/unshare"

	"slipway/pkg/home"
)

// Options say which store to open and whom to trust. The zero value is the standard store.
type Options struct {
	// Root, RunRoot, Driver and DriverOptions override storage.conf.
	Root          string
	RunRoot       string
	Driver        string
	DriverOptions []string

	// Home holds caches and scratch folders. The default is home.Find.
	Home home.Dir
	// InsecureRegistries may be reached by plain HTTP, or without a valid certificate.
	InsecureRegistries []string
	// PublicKey is the file of a sigstore key. With it, Mount, Pull and Load refuse what that key did not sign.
	PublicKey string
	// Progress receives what pulls and builds print.
	Progress io.Writer `json:"-"`
}

// Store is an open image store. Several goroutines and processes may use one at once.
type Store struct {
	options Options
	store   storage.Store
	runtime *libimage.Runtime
	system  types.SystemContext
	scratch *scratch
	// attachmentsDir is a registries.d under which signatures travel beside their images.
	attachmentsDir string
	keyPolicyPath  string

	mu       sync.Mutex
	releases []func() error
}

// Open opens the store. For a user who is not root it first runs the whole program again in a
// user namespace and does not return, so call it before anything that must not happen twice.
// Commands that reach hosts use OpenMounter instead.
func Open(options Options) (*Store, error) {
	if err := enterNamespace(); err != nil {
		return nil, err
	}
	var err error
	if options.Home == "" {
		if options.Home, err = home.Find(); err != nil {
			return nil, err
		}
	}
	options.Progress = cmp.Or(options.Progress, io.Discard)
	s := &Store{options: options}
	if s.scratch, err = newScratch(options.Home.Cache("scratch")); err != nil {
		return nil, err
	}
	if err := s.open(); err != nil {
		return nil, errors.Join(err, s.scratch.remove())
	}
	return s, nil
}

func (s *Store) open() error {
	if err := s.configure(); err != nil {
		return err
	}
	options, err := s.options.storage()
	if err != nil {
		return err
	}
	if s.store, err = storage.GetStore(options); err != nil {
		return fmt.Errorf("open the image store %s: %w", options.GraphRoot, err)
	}
	istorage.Transport.SetStore(s.store) // so that containers-storage:NAME means this store
	s.runtime, err = libimage.RuntimeFromStore(s.store, &libimage.RuntimeOptions{SystemContext: &s.system})
	return err
}

func (o Options) storage() (storage.StoreOptions, error) {
	options, err := storage.DefaultStoreOptions()
	if err != nil {
		return options, fmt.Errorf("read storage.conf: %w", err)
	}
	if o.Root != "" {
		// Two stores must not count their mounts in one folder.
		options.GraphRoot, options.RunRoot = o.Root, filepath.Join(o.Root, "run")
	}
	options.RunRoot = cmp.Or(o.RunRoot, options.RunRoot)
	if o.Driver != "" {
		options.GraphDriverName, options.GraphDriverOptions = o.Driver, nil
	}
	options.GraphDriverOptions = append(options.GraphDriverOptions, o.DriverOptions...)
	if uids, _, err := unshare.GetHostIDMappings(""); err == nil && len(uids) == 1 && uids[0].Size == 1 {
		// A user with no subordinate IDs can only own every file themselves.
		options.GraphDriverOptions = append(options.GraphDriverOptions, "ignore_chown_errors=true")
	}
	return options, nil
}

// System returns the settings with which containers/image should reach registries and this store.
func (s *Store) System() *types.SystemContext {
	system := s.system
	return &system
}

// Storage returns the underlying store, which bundles are written from.
func (s *Store) Storage() storage.Store { return s.store }

// TempDir makes a folder that goes when the store is closed, or after a crash when it is next opened.
func (s *Store) TempDir() (string, error) {
	return os.MkdirTemp(s.scratch.dir, "")
}

// Close releases the mounts. The files of mounted images cannot be read afterwards.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var errs []error
	for _, release := range s.releases {
		errs = append(errs, release())
	}
	s.releases = nil
	if _, err := s.store.Shutdown(false); !errors.Is(err, storage.ErrLayerUsedByContainer) {
		errs = append(errs, err)
	}
	return errors.Join(append(errs, s.scratch.remove())...)
}

func (s *Store) onClose(release func() error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.releases = append(s.releases, release)
}

func (s *Store) reportf(format string, args ...any) {
	_, _ = fmt.Fprintf(s.options.Progress, format+"\n", args...)
}
