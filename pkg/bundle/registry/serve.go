package registry

import (
	"bytes"
	"encoding/json"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"
	"go.podman.io/image/v5/docker/reference"

	"slipway/pkg/tree"
)

var route = regexp.MustCompile(`^/v2/(` + reference.NameRegexp.String() + `)/(manifests|blobs|tags)/([\w][\w.:-]*)$`)

// Handler serves the registry folder under root for pulling. It accepts no uploads and asks for no password.
func Handler(root *os.Root) http.Handler { return server{root} }

type server struct{ root *os.Root }

func (s server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Docker-Distribution-API-Version", "registry/2.0")
	parts := route.FindStringSubmatch(r.URL.Path)
	switch {
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		refuse(w, http.StatusMethodNotAllowed, "UNSUPPORTED", "this registry is read-only")
	case r.URL.Path == "/v2/":
		reply(w, http.StatusOK, struct{}{})
	case r.URL.Path == "/v2/_catalog":
		reply(w, http.StatusOK, map[string][]string{"repositories": s.repositories()})
	case parts == nil:
		refuse(w, http.StatusNotFound, "NAME_UNKNOWN", "no such path")
	default:
		repository, kind, name := parts[1], parts[len(parts)-2], parts[len(parts)-1]
		map[string]func(http.ResponseWriter, *http.Request, string, string){
			"manifests": s.manifest, "blobs": s.blob, "tags": s.tags,
		}[kind](w, r, repository, name)
	}
}

func (s server) find(name string) (tree.File, bool) {
	info, err := s.root.Stat(name)
	if err != nil {
		return tree.File{}, false
	}
	return tree.File{Path: name, Mode: info.Mode(), Size: info.Size(), Source: filepath.Join(s.root.Name(), name)}, true
}

func (s server) repositories() []string {
	names := []string{}
	_ = fs.WalkDir(s.root.FS(), repositoriesDir, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !strings.HasPrefix(entry.Name(), "_") {
			return nil // an empty folder has no repositories
		}
		if entry.Name() == "_manifests" {
			names = append(names, strings.TrimPrefix(path.Dir(name), repositoriesDir+"/"))
		}
		return fs.SkipDir
	})
	return names
}

func (s server) tags(w http.ResponseWriter, _ *http.Request, repository, name string) {
	entries, err := fs.ReadDir(s.root.FS(), path.Join(repositoriesDir, repository, "_manifests/tags"))
	if err != nil || name != "list" {
		refuse(w, http.StatusNotFound, "NAME_UNKNOWN", "no such repository")
		return
	}
	var tags []string
	for _, entry := range entries {
		tags = append(tags, entry.Name())
	}
	reply(w, http.StatusOK, struct {
		Name string   `json:"name"`
		Tags []string `json:"tags"`
	}{repository, tags})
}

func (s server) manifest(w http.ResponseWriter, r *http.Request, repository, name string) {
	ref := Ref{Repository: repository, Tag: name}
	if d, err := digest.Parse(name); err == nil {
		ref = Ref{Repository: repository, Digest: d}
	}
	doc, err := reader(s.find).resolve(ref)
	if err != nil {
		refuse(w, http.StatusNotFound, "MANIFEST_UNKNOWN", "manifest unknown")
		return
	}
	send(w, r, doc.mediaType, doc.digest, bytes.NewReader(doc.raw))
}

func (s server) blob(w http.ResponseWriter, r *http.Request, repository, name string) {
	var file *os.File
	d, err := digest.Parse(name)
	if err == nil {
		_, err = reader(s.find).blob(repository, d)
	}
	if err == nil {
		file, err = s.root.Open(blobPath(d))
	}
	if err != nil {
		refuse(w, http.StatusNotFound, "BLOB_UNKNOWN", "blob unknown")
		return
	}
	defer file.Close()
	send(w, r, "application/octet-stream", d, file)
}

func send(w http.ResponseWriter, r *http.Request, mediaType string, d digest.Digest, content io.ReadSeeker) {
	w.Header().Set("Content-Type", mediaType)
	w.Header().Set("Docker-Content-Digest", d.String())
	http.ServeContent(w, r, "", time.Time{}, content)
}

func refuse(w http.ResponseWriter, status int, code, message string) {
	reply(w, status, map[string][]map[string]string{"errors": {{"code": code, "message": message}}})
}

func reply[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the client has gone
}
