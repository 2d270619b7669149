/* Programs written for the original include this name too. */

#include "myo.h"
