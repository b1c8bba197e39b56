package scan

// Result is what an image's files call for.
type Result struct {
	// Images are sorted by name.
	Images []Image `json:"images"`
	// Hints look like images, but sit in a variable or an argument. They are not packed unless images/shim/ lists them.
	Hints  []Image `json:"hints,omitempty"`
	Charts []Chart `json:"charts,omitempty"`
	// Warnings name what could not be read, and so may hide an image.
	Warnings []string `json:"warnings,omitempty"`
}

// Image is a container image that a cluster image needs.
type Image struct {
	// Name is in full, like docker.io/library/nginx:latest.
	Name string `json:"name"`
	// From is set for an image that does not come from its registry, and starts with a transport.
	From string `json:"from,omitempty"`
	// Found says where: a file, and the object in it.
	Found []string `json:"found"`
}

// Chart is a Helm chart that the image ships.
type Chart struct {
	Path       string `json:"path"`
	Name       string `json:"name"`
	Version    string `json:"version"`
	AppVersion string `json:"appVersion,omitempty"`
}
