#pragma once

// All of weft's public API. Building and exporting models needs `weft::frontend`; training needs `weft::runtime` too.
// It is what the namespace `weft` holds directly. The namespaces inside it, such as `weft::internal`, may change.

#include "weft/arithmetic.h"
#include "weft/data.h"
#include "weft/error.h"
#include "weft/experiment.h"
#include "weft/external.h"
#include "weft/graph.h"
#include "weft/import.h"
#include "weft/kfac.h"
#include "weft/launch.h"
#include "weft/layer.h"
#include "weft/layers.h"
#include "weft/lbfgs.h"
#include "weft/model.h"
#include "weft/modules.h"
#include "weft/precision.h"
#include "weft/predictor.h"
#include "weft/readers.h"
#include "weft/session.h"
#include "weft/tournaments.h"
#include "weft/train.h"
#include "weft/weights.h"
#include "weft/weights_set.h"
