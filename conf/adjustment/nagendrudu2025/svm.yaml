multiclass: ovo
