// Package config reads and checks the one document that configures a federation.
//
// [Load] reads an operator's YAML or JSON file and inlines its machine list. The result travels through the
// log as JSON, and [Decode] reads that with no access to files, so every replica and every audit gets the
// same [Config]. A document is taken whole or refused whole, with an [Error] that names the key.
package config
