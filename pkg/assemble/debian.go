package assemble

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"slipway/pkg/image"
	"slipway/pkg/tree"
)

// unpackDebian pins only the upstream version, because Debian withdraws a revision once it
// has mended it. apt checks each package against the archive's signed index.
func (f *fetcher) unpackDebian(ctx context.Context) error {
	if len(f.Debian) == 0 {
		return nil
	}
	scratch, err := f.scratch()
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	argv := []string{"apt-get", "download", "--"}
	for _, name := range f.Debian {
		argv = append(argv, name+":"+f.Arch)
	}
	if _, err := run(ctx, scratch, nil, argv...); err != nil {
		return fmt.Errorf("%w\nrun apt-get update, and try again", err)
	}
	packages, err := os.ReadDir(scratch)
	if err != nil {
		return err
	}
	for _, entry := range packages {
		if err := f.unpackDeb(ctx, filepath.Join(scratch, entry.Name())); err != nil {
			return err
		}
	}
	return nil
}

func (f *fetcher) unpackDeb(ctx context.Context, file string) error {
	fields, err := run(ctx, "", nil, "dpkg-deb", "--show", "--showformat=${Package} ${Version}", file)
	if err != nil {
		return err
	}
	name, version, _ := strings.Cut(string(fields), " ")
	component := image.Component{Name: name, Version: version, Source: "Debian " + string(fields)}
	if name == f.Debian[0] {
		if offered := upstreamVersion(version); offered != f.Version {
			return fmt.Errorf("apt offers %s %s: pin that, or assemble on the release of Debian that has %s", name, offered, f.Version)
		}
		component.Name, component.Version = f.Name, f.Version
	}
	f.Components = append(f.Components, component)
	sum, err := tree.SumFile(file)
	if err != nil {
		return err
	}
	if err := f.accept(fmt.Sprintf("debian %s %s", fields, f.Arch), string(sum)); err != nil {
		return err
	}
	_, err = run(ctx, "", nil, "dpkg-deb", "--extract", file, f.dir)
	return err
}

// upstreamVersion drops the epoch, the revision and the mark of repacking from 1:2.8.2+ds1-1.
func upstreamVersion(version string) string {
	version = version[strings.Index(version, ":")+1:]
	if end := strings.IndexAny(version, "+-"); end >= 0 {
		return version[:end]
	}
	return version
}
