package assemble

import (
	"archive/tar"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/klauspost/compress/gzip"
)

const (
	maxChecksumFile = 1 << 20
	// maxDownload holds for a file, and again for all that it unpacks to.
	maxDownload = 2 << 30
)

func (f *fetcher) download(ctx context.Context) error {
	for _, d := range f.Download {
		if err := f.downloadOne(ctx, d); err != nil {
			return err
		}
		f.report(d.URL)
	}
	return nil
}

func (f *fetcher) downloadOne(ctx context.Context, d Download) error {
	name := path.Base(d.URL)
	file := filepath.Join(f.dir, name)
	out, err := os.OpenFile(file, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o755)
	if err != nil {
		return err
	}
	defer out.Close()
	hash := sha256.New()
	if err := f.get(ctx, d.URL, io.MultiWriter(out, hash), maxDownload); err != nil {
		return err
	}
	sum := fmt.Sprintf("%x", hash.Sum(nil))
	if f.Lock.checksum(d.URL) == "" {
		var list strings.Builder
		if err := f.get(ctx, d.Checksums, &list, maxChecksumFile); err != nil {
			return fmt.Errorf("the checksums of %s: %w", name, err)
		}
		if want := publishedChecksum(list.String(), name); want != sum {
			return fmt.Errorf("%s has the checksum %s, but %s gives it %s", d.URL, sum, d.Checksums, cmp.Or(want, "none"))
		}
	}
	if err := f.accept(d.URL, sum); err != nil {
		return err
	}
	if !strings.HasSuffix(name, ".tar.gz") && !strings.HasSuffix(name, ".tgz") {
		return out.Close()
	}
	if err := unpack(io.NewSectionReader(out, 0, maxDownload), f.dir); err != nil {
		return fmt.Errorf("unpacking %s: %w", d.URL, err)
	}
	return os.Remove(file)
}

func (f *fetcher) get(ctx context.Context, url string, to io.Writer, limit int64) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	resp, err := cmp.Or(f.HTTP, http.DefaultClient).Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s: is the pinned version published there?", url, resp.Status)
	}
	if _, err := io.Copy(to, http.MaxBytesReader(nil, resp.Body, limit)); err != nil {
		return fmt.Errorf("%s (at most %d MiB): %w", url, limit>>20, err)
	}
	return nil
}

var checksumLine = regexp.MustCompile(`(?m)^([0-9a-fA-F]{64})(?:[ \t]+\*?(\S+))?[ \t\r]*$`)

// publishedChecksum reads the output of sha256sum, signed or not, or a file that holds one bare sum.
func publishedChecksum(list, name string) string {
	for _, line := range checksumLine.FindAllStringSubmatch(list, -1) {
		if path.Base(line[2]) == name || strings.TrimSpace(list) == line[1] {
			return strings.ToLower(line[1])
		}
	}
	return ""
}

// unpack takes the regular files of a .tar.gz, which is all that release archives hold.
func unpack(archive io.Reader, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	plain, err := gzip.NewReader(archive)
	if err != nil {
		return err
	}
	entries := tar.NewReader(plain)
	for room := int64(maxDownload); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if room -= header.Size; room < 0 {
			return fmt.Errorf("it holds more than %d MiB", maxDownload>>20)
		}
		if header.Typeflag != tar.TypeReg {
			continue
		}
		if err := create(root, header.Name, header.FileInfo().Mode().Perm(), entries); err != nil {
			return err
		}
	}
}

func create(root *os.Root, name string, mode fs.FileMode, content io.Reader) error {
	if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	out, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, content)
	return errors.Join(err, out.Close())
}
