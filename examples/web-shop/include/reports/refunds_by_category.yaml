title: Refunds by category
description: How many order lines were sold, and how many of them were refunded in whole or in part.
