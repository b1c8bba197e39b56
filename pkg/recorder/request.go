package recorder

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
)

// maxDeleteOptions is far more than DeleteOptions ever takes.
const maxDeleteOptions = 64 << 10

// target returns the object, or with no Name the collection, that a path of the API stands for.
func target(path string) (object Record, subresource string, ok bool) {
	parts := strings.Split(strings.Trim(path, "/"), "/")
	switch {
	case len(parts) >= 3 && parts[0] == "api":
		object.Version, parts = parts[1], parts[2:]
	case len(parts) >= 4 && parts[0] == "apis":
		object.Group, object.Version, parts = parts[1], parts[2], parts[3:]
	default:
		return object, "", false
	}
	if len(parts) >= 3 && parts[0] == "namespaces" && parts[2] != "status" && parts[2] != "finalize" {
		object.Namespace, parts = parts[1], parts[2:]
	}
	parts = append(parts, "", "")
	object.Resource, object.Name = parts[0], parts[1]
	return object, parts[2], true
}

// intent returns what a request will have done if it succeeds, unless that is nothing to record.
func intent(request *http.Request) (Record, bool) {
	record, subresource, ok := target(request.URL.Path)
	switch request.Method {
	case http.MethodPost:
		record.Verb = Created
	case http.MethodPut, http.MethodPatch:
		record.Verb = Changed
	case http.MethodDelete:
		record.Verb = Deleted
	}
	// A review is a question, though it is posted like an object.
	review := record.Group == "authentication.k8s.io" || record.Group == "authorization.k8s.io"
	return record, ok && record.Verb != "" && !review && (subresource == "" || subresource == "scale") && !isDryRun(request)
}

// isDryRun also looks in a deletion's body, where its options travel as JSON or as protobuf.
func isDryRun(request *http.Request) bool {
	if request.Method != http.MethodDelete || request.ContentLength == 0 {
		return request.URL.Query().Has("dryRun")
	}
	body, _ := io.ReadAll(io.LimitReader(request.Body, maxDeleteOptions)) // Forwarding meets the same error.
	request.Body = io.NopCloser(io.MultiReader(bytes.NewReader(body), request.Body))
	if strings.Contains(request.Header.Get("Content-Type"), "protobuf") {
		return bytes.Contains(body, []byte("\x2a\x03All")) // Field 5, dryRun, with its only value.
	}
	var options struct{ DryRun []string }
	return json.Unmarshal(body, &options) == nil && slices.Contains(options.DryRun, "All")
}

// outcome returns what a successful response shows to have happened.
func outcome(record Record, response *http.Response) ([]Record, error) {
	if response.StatusCode == http.StatusCreated {
		record.Verb = Created
	}
	if record.Name != "" {
		return []Record{record}, nil
	}
	// Only the answer names a new object, or those of a deleted collection.
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, err
	}
	_ = response.Body.Close()
	response.Body = io.NopCloser(bytes.NewReader(body))
	type object struct {
		Metadata struct{ Name string } `json:"metadata"`
	}
	objects := make([]object, 1)
	if record.Verb == Deleted {
		var list struct{ Items []object }
		err = json.Unmarshal(body, &list)
		objects = list.Items
	} else {
		err = json.Unmarshal(body, &objects[0])
	}
	if err != nil {
		return nil, fmt.Errorf("reading the API server's answer: %w", err)
	}
	var records []Record
	for _, o := range objects {
		if record.Name = o.Metadata.Name; record.Name != "" {
			records = append(records, record)
		}
	}
	return records, nil
}
