package scan

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
)

const (
	shimDir    = "images/shim"
	archiveDir = "images/skopeo"
	ignoreFile = ".sealignore"
)

func (s *scanner) lists() error {
	for _, f := range s.files.walk(shimDir) {
		if err := s.eachLine(path.Join(shimDir, f.Path), s.listed); err != nil {
			return err
		}
	}
	if err := s.eachLine(archiveDir+"/tar.txt", s.archived); err != nil {
		return err
	}
	return s.eachLine(ignoreFile, func(line, _ string) error {
		name, err := fullName(line)
		s.ignored[name] = true
		return err
	})
}

func (s *scanner) eachLine(file string, take func(line, where string) error) error {
	text, err := s.files.read(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for i, line := range strings.Split(string(text), "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		where := fmt.Sprintf("%s:%d", file, i+1)
		if err := take(line, where); err != nil {
			return fmt.Errorf("%s: %w", where, err)
		}
	}
	return nil
}

func (s *scanner) listed(line, where string) error {
	transport, name, _ := strings.Cut(line, ":")
	local := transport == "containers-storage" || transport == "docker-daemon"
	if !local {
		name = line
	}
	image, err := note(s.images, name, where)
	if err == nil && local {
		image.From = line
	}
	return err
}

// Named reads images as the lines of images/shim/ and of images/skopeo/tar.txt name them.
func Named(names, archives []string) ([]Image, error) {
	s := &scanner{findings: newFindings()}
	for _, name := range names {
		if err := s.listed(name, name); err != nil {
			return nil, err
		}
	}
	for _, line := range archives {
		image, transport, file, err := s.archiveLine(line, line)
		if err != nil {
			return nil, err
		}
		image.From = transport + ":" + file
	}
	return s.result().Images, nil
}

func (s *scanner) archiveLine(line, where string) (image *Image, transport, file string, err error) {
	transport, rest, _ := strings.Cut(line, ":")
	file, name, ok := strings.Cut(rest, "@")
	if !ok || transport != "docker-archive" && transport != "oci-archive" {
		return nil, "", "", fmt.Errorf("%q should be like docker-archive:FILE@NAME or oci-archive:FILE@NAME", line)
	}
	image, err = note(s.images, name, where)
	return image, transport, file, err
}

func (s *scanner) archived(line, where string) error {
	image, transport, file, err := s.archiveLine(line, where)
	if err != nil {
		return err
	}
	// A built image often keeps the list and drops the archive, whose content is then in registry/.
	if archive, ok := s.files.stat(path.Join(archiveDir, file)); ok {
		image.From = transport + ":" + archive.Source
	} else {
		s.warn("%s: the archive %s is not in %s, so %s is looked for in its registry", where, file, archiveDir, image.Name)
	}
	return nil
}
