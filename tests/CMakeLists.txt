# Each C file in cases/ becomes a GoogleTest suite; see harness/harness.h.
