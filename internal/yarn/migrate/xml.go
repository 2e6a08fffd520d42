package migrate

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"strings"
)

// readXML reads a Hadoop configuration or a batch of weights, by the name of its root element.
func (im *importer) readXML(file File) error {
	decoder := xml.NewDecoder(bytes.NewReader(bytes.ToValidUTF8(file.Text, []byte("\ufffd"))))
	// The text is UTF-8 by now, whatever its declaration says. Only comments and descriptions of a
	// Latin-1 file can have suffered: the names that matter are ASCII.
	decoder.CharsetReader = func(_ string, text io.Reader) (io.Reader, error) { return text, nil }
	doc := xmlFile{name: file.Name, decoder: decoder}

	root, _, err := doc.nextElement()
	switch {
	case err != nil:
	case root.Name.Local == "configuration":
		err = im.readConfiguration(doc)
	case root.Name.Local == "federationWeights":
		err = im.readBatchWeights(doc)
	default:
		err = fmt.Errorf("the root element is <%.80s>, not <configuration> or <federationWeights>", root.Name.Local)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", file.Name, err)
	}
	return nil
}

type xmlFile struct {
	name    string
	decoder *xml.Decoder
}

// nextElement moves to the next element at any depth. At the end it returns io.EOF.
func (f xmlFile) nextElement() (xml.StartElement, place, error) {
	for {
		token, err := f.decoder.Token()
		if err != nil {
			return xml.StartElement{}, place{}, err
		}
		if start, ok := token.(xml.StartElement); ok {
			line, _ := f.decoder.InputPos()
			return start, place{f.name, line}, nil
		}
	}
}

// eachElement calls visit on each element in turn. It goes into those that visit does not consume.
func (f xmlFile) eachElement(visit func(*xml.StartElement, place) error) error {
	for {
		start, at, err := f.nextElement()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = visit(&start, at)
		}
		if err != nil {
			return err
		}
	}
}

// batchQueue is one queue of the file that "routeradmin -policy --batch-save" takes.
type batchQueue struct {
	Name   string        `xml:"name"`
	Router []batchWeight `xml:"routerPolicyWeights>subClusterIdInfo"`
	Split  []batchWeight `xml:"amrmPolicyWeights>subClusterIdInfo"`
	Alpha  *string       `xml:"headroomAlpha"`
}

type batchWeight struct {
	ID     string `xml:"id"`
	Weight string `xml:"weight"`
}

func (im *importer) readBatchWeights(doc xmlFile) error {
	saved := 0
	err := doc.eachElement(func(start *xml.StartElement, at place) error {
		switch start.Name.Local {
		case "weight":
			return nil
		case "queue":
		default:
			im.skip(at, "<%.80s> is not <weight> or <queue>", start.Name.Local)
			return doc.decoder.Skip()
		}
		var queue batchQueue
		if err := doc.decoder.DecodeElement(&queue, start); err != nil {
			return err
		}
		name := strings.TrimSpace(queue.Name)
		p, err := queue.policy(at)
		if err == nil {
			err = im.store(name, p)
		}
		if err != nil {
			im.skip(at, "queue %.80q: %v", name, err)
			return nil
		}
		if queue.Alpha == nil {
			im.note("%s: queue %q has no <headroomAlpha>, so it gets Heddle's default of 1", at, name)
		}
		saved++
		return nil
	})
	if err == nil && saved == 0 {
		return errors.New("no <queue> has a policy that YARN would have saved")
	}
	return err
}

func (q batchQueue) policy(at place) (policy, error) {
	p := policy{at: at, router: weights{}, split: weights{}, alpha: 1}
	for _, w := range q.Router {
		if err := p.router.add(w.ID, w.Weight); err != nil {
			return p, fmt.Errorf("routerPolicyWeights: %w", err)
		}
	}
	for _, w := range q.Split {
		if err := p.split.add(w.ID, w.Weight); err != nil {
			return p, fmt.Errorf("amrmPolicyWeights: %w", err)
		}
	}
	err := p.checkSums()
	if err == nil && q.Alpha != nil {
		p.alpha, err = parseAlpha(*q.Alpha)
	}
	return p, err
}
